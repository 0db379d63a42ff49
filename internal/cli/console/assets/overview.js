// The user's own limits and jobs.

import {empty, h, heading, link, section} from './dom.js';
import {unreadable} from './status.js';
import {runningTable, waitingTable} from './gangs.js';

const labels = new Map([['nvidia.com/gpu', 'GPUs'], ['cpu', 'CPUs'], ['memory', 'Memory']]);
export const labelOf = name => labels.get(name) ?? name;
export const hours = amount => Number(amount).toLocaleString('en', {maximumFractionDigits: 1});

const levels = {Under: 'Set by ', At: 'At the limit of ', Over: 'Over the limit of '};

function meter(m, limitsUnknown) {
  const label = labelOf(m.name) + (m.shared ? ', all users together' : '');
  const tone = m.level === 'Over' ? 'over' : m.fraction >= 0.8 ? 'high' : '';
  // Rounding must not make hours look like their limit.
  const used = m.name.startsWith('GPU-hours') && (!m.quota || hours(m.used) !== hours(m.limit)) ? hours(m.used) : m.used;
  return h('div.card.meter',
    h('h3', label),
    h('p.figure', h('b', used), m.quota && ` of ${m.limit}`),
    h('progress', {class: tone, max: 1, value: Math.min(1, m.fraction), 'aria-label': label}),
    h('p.note', m.quota ? [levels[m.level], link('quota', m.quota)] : limitsUnknown ? 'Limit not known' : 'No limit'));
}

const timeLabels = {maxRuntime: 'Longest run time', reclaimIdleAfter: 'Idle GPUs may be reclaimed after'};
const timeLimit = l => h('div.card.meter', h('h3', timeLabels[l.name]), h('p.figure', h('b', l.limit)), h('p.note', 'Set by ', link('quota', l.quota)));

export function overviewPage(state) {
  const {me} = state, mine = g => g.owner === me.account;
  const waiting = state.waiting.filter(mine), running = state.running.filter(mine);
  const charged = me.account === me.user ? '' : `, charged as ${me.account},`;
  const unknown = () => unreadable('gangqueues') || state.ownJobsUnknown && empty('Which jobs are yours cannot be told: you may not list the pods of your namespace.');
  const none = (...text) => empty(state.omissions ? 'None of the listed jobs is yours.' : text);
  return [
    heading('Overview', [`What ${me.user}${charged} may use, holds and waits for.`, me.team && [' Your jobs are charged to the team ', link('quota', me.team), '.']]),
    section('Your limits', unreadable('userquotas', 'userusages') ||
      [state.limitsNote && h('p.note', state.limitsNote), h('div.meters', state.meters.map(m => meter(m, state.limitsUnknown)), me.timeLimits?.map(timeLimit))]),
    section('Waiting', unknown() || (waiting.length ? waitingTable(waiting, false) : none('None of your jobs is waiting.'))),
    section('Running', unknown() || (running.length ? runningTable(running, false) :
      none('None of your jobs is running. A job comes to Gangline when its pods have ', h('code', 'schedulerName: gangline'), '.'))),
    state.omissions && h('p.note', state.omissions),
  ];
}
