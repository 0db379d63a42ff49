// The tree of teams.

import {counted, empty, h, heading, link, table} from './dom.js';
import {unreadable} from './status.js';
import {filter, matches} from './gangs.js';
import {hours} from './overview.js';

export const percent = part => part > 0 && part < 0.001 ? '<0.1%' : part.toLocaleString('en', {style: 'percent', maximumFractionDigits: 1});

// The indent shows where a team stands. A screen reader is told in words.
function nameOf(t) {
  const name = t.name ? link('quota', t.name) : h('span.people', t.parent ? 'Its own people' : 'In no team');
  return h('div.branch', Array.from({length: t.depth}, () => h('span.twig')),
    h('div', name, t.parent && h('span.spoken', `, part of ${t.parent}`), t.problem && h('p.reason.warn', t.problem)));
}

const part = (value, text) => [h('span.whole', text), h('progress', {max: 1, value, 'aria-hidden': 'true'})];

function cells(t, {halfLife, waitingCut}) {
  const recent = t.had ? part(t.had.recentShare, [hours(t.had.recentGPUHours), t.had.recentShare > 0 && h('span.note', ` · ${percent(t.had.recentShare)}`)]) : 'Not known';
  const held = t.had ? [t.had.gpus, t.had.reservedGPUs > 0 && h('div.note.whole', `and ${t.had.reservedGPUs} reserved`)] : 'Not known';
  const waiting = [waitingCut && 'At least ', counted(t.waitingGangs, 'gang'), t.waitingGPUs > 0 && `, ${counted(t.waitingGPUs, 'GPU')}`];
  return [nameOf(t), t.weight, part(t.share, percent(t.share)), t.guaranteedGPUs || '–', held, halfLife ? recent : '–', h('span.whole', waiting)];
}

// teamTable shows some rows of the tree.
export const teamTable = (tree, rows) =>
  h('div.teams', table(['Team', 'Weight', 'Share', 'Floor', 'GPUs held', 'Recent GPU-hours', 'In line'], rows, t => t.name ?? `people of ${t.parent ?? ''}`, t => cells(t, tree)));

// kin returns the rows that a test picks, with all those above and below them.
export function kin({teams}, picks) {
  const kept = new Set(), path = [];
  for (const t of teams) {
    path.splice(t.depth, Infinity, {t, picked: picks(t)});
    if (path.some(step => step.picked)) path.forEach(step => kept.add(step.t));
  }
  return teams.filter(t => kept.has(t));
}

export function teamsPage({tree}) {
  if (unreadable('userquotas', 'gangqueues')) return [heading('Teams'), unreadable('userquotas', 'gangqueues')];
  const about = 'GPUs are shared down this tree by weight, and then between a team’s people.';
  if (!tree.teams.length) {
    return [heading('Teams', about), empty('There are no teams. A ', link('quotas', '', 'quota'), ' becomes one when you give it a weight, a parent or a floor.')];
  }
  const rows = kin(tree, t => matches(t.name));
  return [
    heading('Teams', about, filter('Filter by team')),
    rows.length ? teamTable(tree, rows) : empty('No team matches the filter.'),
    h('p.note.foot', 'A share is what a team gets while all want more. What it leaves idle is lent. Its floor is the GPUs that it may take back. ',
      tree.halfLife ? `A recent GPU-hour counts half after ${tree.halfLife}.` : 'Past use does not count in this cluster.'),
  ];
}
