// The line, and one gang's reason or placement.

import {badge, counted, empty, h, heading, link, section, span, table} from './dom.js';
import {colourOf, gangName, store} from './store.js';
import {unreadable} from './status.js';
import {drawing} from './drawing.js';

const drawingsShown = 6;

export const gangLink = name => h('span.gang', h('i.swatch', {class: colourOf(name)}), link('gang', name));

// filter is a search box whose text the page remembers.
export const filter = label => h('input', {
  type: 'search', placeholder: label, 'aria-label': label, 'aria-keyshortcuts': '/',
  oninput(event) {
    store.local.filter = event.target.value;
    // With a thousand nodes, a draw for each key would fall behind the typing.
    clearTimeout(store.local.typing);
    store.local.typing = setTimeout(store.draw, 120);
  },
});

// matches looks for each word of the filter at the start of a word, so that "fault" does not find "default".
export function matches(...texts) {
  const words = text => ` ${text}`.toLowerCase().replace(/[^\p{L}\p{N}]+/gu, ' ');
  const all = words(texts.flat(Infinity).join(' '));
  return (store.local.filter ?? '').split(/\s+/).every(word => all.includes(words(word)));
}

const age = g => span(g.since, store.state.now);
const marks = g => [g.array && badge('Array'), g.degraded && badge('Degraded', 'bad'), g.keptMark && badge(g.keptMark.replace(/^./, first => first.toUpperCase()), 'warn'),
  g.guest && badge('Guest'), g.foreign && badge('Another scheduler')];

// The message of an array is that of its first gang in line.
const reason = g => [
  g.causes.map(c => badge(g.causes.length > 1 ? `${c.headline}: ${c.gangs}` : c.headline, c.needsChange ? 'bad' : 'warn')),
  g.reserved && badge('Has a reservation', 'good'),
  h('p.reason', g.message?.replace(`${g.causes[0].headline}: `, '')),
  g.starts && h('p.note', g.starts),
];

export function waitingTable(gangs, owners) {
  const unlessOwn = cell => owners ? [cell] : [];
  return table(['In line', 'Gang', ...unlessOwn('Owner'), 'Size', 'Waited', 'Reason'], gangs, gangName,
    g => [g.position || '–', [link('gang', gangName(g)), marks(g)], ...unlessOwn(g.owner ?? '–'), h('span.whole', g.size), h('span.whole', age(g)), reason(g)]);
}

function places(g) {
  const shown = g.holdings.slice(0, 3).map(held => h('div', link('node', held.node), ` ${held.gpus}`));
  return [shown, g.holdings.length > 3 && h('div.note', `and ${counted(g.holdings.length - 3, 'more node')}`)];
}

export function runningTable(gangs, owners) {
  const unlessOwn = cell => owners ? [cell] : [];
  return table(['Gang', ...unlessOwn('Owner'), 'Size', 'Age', 'Placement', 'Ends'], gangs, gangName,
    g => [[gangLink(gangName(g)), marks(g)], ...unlessOwn(g.owner ?? '–'), h('span.whole', g.size), h('span.whole', age(g)), places(g), g.endsAt ?? '–']);
}

export function queuePage(state) {
  if (unreadable('gangqueues')) return [heading('Queue'), unreadable('gangqueues')];
  const shown = gangs => gangs.filter(g => matches(gangName(g), g.owner, g.causes?.map(c => c.headline), g.degraded ? 'degraded' : ''));
  const waiting = shown(state.waiting), running = shown(state.running);
  const none = all => empty(all.length ? 'None matches the filter.' : 'None.');
  return [
    heading('Queue', `${counted(state.totals.waiting, 'gang')} waiting and ${state.totals.running} running, in all namespaces. ` +
      (state.totals.kept ? `Places are kept for ${counted(state.totals.kept, 'gang')} with no running pod. ` : '') +
      `${state.arrays.size ? 'Each pod of an array counts as a gang. ' : ''}${state.omissions ?? ''}`,
      filter('Filter by gang, owner or reason')),
    section('Waiting', waiting.length ? waitingTable(waiting, true) : none(state.waiting)),
    section('Running', running.length ? runningTable(running, true) : none(state.running)),
  ];
}

// missing says why a gang is not listed. It has ended only if every gang is listed by its name.
function missing(state) {
  if (state.omissions) return empty('This gang is not among those listed. ', state.omissions);
  if ([...state.waiting, ...state.running].every(g => g.name)) return empty('This gang neither waits nor runs. It may have finished.');
  return empty('This gang is not among those whose names you may read. It may have finished, or be one of the others in the ', link('queue', '', 'queue'), '.');
}

const links = held => held.links?.split('; ').map(part => h('div', part.replace(/^the /, 'The '))) ?? '–';

export function gangPage(state, asked) {
  if (unreadable('gangqueues')) return [heading(asked), unreadable('gangqueues')];
  const name = state.arrays.get(asked) ?? asked;
  const waiting = state.waiting.find(g => gangName(g) === name), running = state.running.find(g => gangName(g) === name);
  const g = running ?? waiting;
  if (!g) return [heading(name), missing(state)];
  const nodes = (running?.holdings ?? []).map(held => state.nodeByName.get(held.node)).filter(n => n?.gpus);
  return [
    heading([name, marks(g)], [g.kind, g.owner && `owner ${g.owner}`, `priority ${g.priority ?? 0}`].filter(Boolean).join(' · ')),
    !g.name && h('p.note', 'This gang is of a namespace that was not read. If you may read it, start the console with ', h('code', '--names-from NAMESPACE'), '.'),
    waiting && section('Waiting', h('div.card.padded',
      h('p', `${waiting.size}. ${waiting.array ? 'Each pod starts by itself. The first' : 'It'} has waited ${age(waiting)}, ` +
        `and is ${waiting.position ? `number ${waiting.position} in line` : 'not in line yet'}.`),
      reason(waiting),
      waiting.reserved && h('p', `Reserved for it: ${waiting.reserved}.`),
      g.name && h('p.note', 'For what stands in its way, and what would start now: ', h('code', `kubectl gangline why ${name}`)))),
    running && section('Placement',
      h('p', `${running.size}, ${running.kept === running.pods ? 'only kept for it' : `running for ${age(running)}`}.${running.endsAt ? ` It is due to end by ${running.endsAt}.` : ''}`),
      running.degraded && h('p.problem', 'It is degraded: it has fewer pods than it needs, or one of them is on hardware that has failed. ',
        g.name && ['For the cause: ', h('code', `kubectl gangline why ${name}`)]),
      table(['Node', 'Holds', 'Links'], running.holdings, held => held.node, held => [link('node', held.node), held.gpus, links(held)]),
      unreadable('gputopologies'),
      h('div.drawings', nodes.slice(0, drawingsShown).map(n => h('figure.card.padded', h('figcaption', link('node', n.name)), drawing(state, n, name))))),
  ];
}
