// The user's own limits and jobs.

import {empty, h, heading, link, section} from './dom.js';
import {unreadable} from './store.js';
import {runningTable, waitingTable} from './gangs.js';

const labels = new Map([['nvidia.com/gpu', 'GPUs'], ['cpu', 'CPUs'], ['memory', 'Memory'], ['GPU-hours this day', 'GPU-hours today']]);
export const labelOf = name => labels.get(name) ?? name;
export const hours = amount => Number(amount).toLocaleString('en', {maximumFractionDigits: 1});

function meter(m) {
  const label = labelOf(m.name) + (m.shared ? ', all users together' : '');
  const tone = m.fraction >= 1 ? 'full' : m.fraction >= 0.8 ? 'high' : '';
  return h('div.card.meter',
    h('h3', label),
    h('p.figure', h('b', m.name.startsWith('GPU-hours') ? hours(m.used) : m.used), m.quota && ` of ${m.limit}`),
    h('progress', {class: tone, max: 1, value: Math.min(1, m.fraction), 'aria-label': label}),
    h('p.note', m.quota ? [tone === 'full' ? 'At the limit of ' : 'Set by ', link('quota', m.quota)] : 'No limit'));
}

export function overviewPage(state) {
  const {me} = state, mine = g => g.owner === me.account;
  const waiting = state.waiting.filter(mine), running = state.running.filter(mine);
  const charged = me.account === me.user ? '' : `, charged as ${me.account}`;
  return [
    heading('Overview', `What ${me.user}${charged} may use, holds and waits for.`),
    section('Your limits', unreadable('userquotas', 'userusages') || h('div.meters', state.meters.map(meter))),
    section('Waiting', unreadable('gangqueues') || (waiting.length ? waitingTable(waiting, false) : empty('None of your jobs is waiting.'))),
    section('Running', unreadable('gangqueues') || (running.length ? runningTable(running, false) :
      empty('None of your jobs is running. A job comes to Gangline when its pods have ', h('code', 'schedulerName: gangline'), '.'))),
    state.omissions && h('p.note', state.omissions),
  ];
}
