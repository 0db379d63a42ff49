// The nodes by rack and clique, and one node.

import {badge, counted, empty, h, heading, link, section, table} from './dom.js';
import {store} from './store.js';
import {unreadable} from './status.js';
import {drawing, toneOf, useOf} from './drawing.js';
import {filter, gangLink, matches} from './gangs.js';

const byName = new Intl.Collator('en', {numeric: true}).compare;
const faulty = node => node.gpus?.some(gpu => gpu.fault || gpu.state === 'Unavailable');
const holdersOf = node => [...node.gpus?.flatMap(gpu => gpu.holders ?? []) ?? [], ...node.unplaced ?? []];
const modelOf = node => node.model?.replace(/^(NVIDIA|Tesla) /, '') ?? 'Wiring unknown';
const gpusOf = nodes => `${nodes.reduce((sum, n) => sum + n.freeGPUs, 0)} of ${nodes.reduce((sum, n) => sum + n.totalGPUs, 0)} GPUs free`;

// groups sorts by key, with those that have none last.
function groups(nodes, keyOf) {
  return [...Map.groupBy(nodes, keyOf)].sort(([a], [b]) => !a - !b || byName(a, b));
}

const closures = {NotReady: 'Not ready'};
const activeBookings = node => node.bookings?.filter(b => b.active) ?? [];

function bookedMark(node) {
  const [now] = activeBookings(node);
  return now && badge(now.gpus ? 'Partly booked' : now.maintenance ? 'Maintenance' : 'Booked', 'warn');
}

const marks = node => [node.closed && badge(closures[node.closed] ?? node.closed, 'warn'), bookedMark(node), node.tainted && badge('Tainted'), node.delivery && badge('DRA')];

function tile(node) {
  const held = node.totalGPUs - node.freeGPUs - (node.idleGPUs ?? 0), ahead = node.bookings?.find(b => !b.active);
  const cells = node.gpus?.map(gpu => h('i', {class: toneOf(gpu), title: `GPU ${gpu.index}: ${useOf(gpu)}`})) ??
    Array.from({length: Math.min(node.totalGPUs, 64)}, (_, i) => h('i', {class: i < held ? 'other' : node.closed ? 'idle' : 'free'}));
  return h('a.tile', {href: `#/node/${encodeURIComponent(node.name)}`, 'data-key': node.name},
    h('span.row', h('b', {title: node.name}, node.name), marks(node), faulty(node) && badge('Fault', 'bad')),
    h('span.cells', cells),
    h('span.row.note', h('span', modelOf(node)), h('span.whole', `${node.freeGPUs} free`)),
    ahead && h('span.row.note', h('span', {title: ahead.times}, `Booking ahead: ${ahead.name}`)));
}

// The arrow keys move between tiles, since Tab alone is slow among a thousand.
function moveFocus(event) {
  const tiles = [...event.currentTarget.querySelectorAll('.tile')], at = tiles.indexOf(event.target);
  if (at < 0 || event.altKey || event.ctrlKey || event.metaKey) return;
  const here = event.target.getBoundingClientRect();
  const inColumn = t => Math.abs(t.getBoundingClientRect().left - here.left) < here.width / 2;
  const next = {
    ArrowRight: () => tiles[at + 1], ArrowLeft: () => tiles[at - 1], Home: () => tiles[0], End: () => tiles.at(-1),
    ArrowDown: () => tiles.slice(at + 1).find(inColumn), ArrowUp: () => tiles.slice(0, at).findLast(inColumn),
  }[event.key]?.();
  if (next) {
    event.preventDefault();
    next.focus();
  }
}

const legend = () => h('p.legend',
  [['free', 'Free'], ['idle', 'Idle, but takes no pod'], ['c0', 'Held: a colour for each gang'], ['c0 shared', 'Shared'], ['free degraded', 'Links lost'], ['fault', 'Unavailable']]
    .map(([tone, text]) => h('span', h('i.swatch', {class: tone}), text)));

export function clusterPage(state) {
  if (unreadable('gangqueues')) return [heading('Cluster'), unreadable('gangqueues')];
  const {totals} = state, levels = state.levels.filter(level => state.nodes.some(n => n.domains?.[level]));
  const level = [store.local.level, 'rack', levels[0]].find(l => levels.includes(l));
  const nodes = state.nodes.filter(n => !store.local.filter ||
    matches(n.name, n.model, n.clique, n.closed, closures[n.closed], n.closed ? 'closed' : '', n.delivery ? 'DRA' : '', Object.values(n.domains ?? {}), faulty(n) ? 'fault' : '',
      n.bookings?.map(b => ['booked', b.name, b.maintenance ? 'maintenance' : '']), holdersOf(n).map(x => [x.gang, x.owner])));
  nodes.sort((a, b) => byName(a.name, b.name));
  const choose = event => {
    store.local.level = event.target.value;
    store.draw();
  };
  const faults = state.nodes.filter(faulty).length, closed = state.nodes.filter(n => n.closed).length;
  return [
    heading('Cluster', `${totals.freeGPUs.toLocaleString('en')} of ${counted(totals.gpus, 'GPU')} free, on ${counted(totals.nodes, 'node')}` +
      `${closed ? `; ${closed} closed to new pods` : ''}${faults ? `; ${faults} with faults` : ''}. ${state.omissions ?? ''}`,
      levels.length > 1 && h('select', {'data-key': 'level', 'aria-label': 'Group by', onchange: choose}, levels.map(l => h('option', {value: l, selected: l === level}, `By ${l}`))),
      h('span', {'data-key': 'filter'}, filter('Filter by node, gang, owner or “fault”'))),
    legend(),
    !nodes.length && empty(state.nodes.length ? 'No node matches the filter.' : 'No node has GPUs. If some should, check that Gangline’s agent runs on them.'),
    h('div', {'data-key': 'nodes', onkeydown: moveFocus}, groups(nodes, n => n.domains?.[level] ?? '').map(([domain, members]) =>
      h('section.rack', {'data-key': `domain ${domain}`},
        level && h('h2', domain ? `${level} ${domain}` : `No ${level}`, h('span.note', gpusOf(members))),
        groups(members, n => n.clique ?? '').map(([clique, together]) =>
          h('div', {class: clique && 'clique', 'data-key': `clique ${clique}`},
            clique && h('h3', `NVLink clique ${clique}`), h('div.tiles', together.map(tile))))))),
  ];
}

const holderLine = x => h('div', x.kept && 'Kept for ', gangLink(x.gang), h('span.note', [x.memoryGiB && `${x.memoryGiB} GiB`, x.owner].filter(Boolean).map(text => ` · ${text}`)));

function gpuRow(gpu, node) {
  const booked = activeBookings(node).filter(b => b.gpus?.includes(gpu.index) ?? true).map(b => h('div.note', `Booked by ${b.name}`));
  const use = gpu.holders?.map(holderLine) ?? (gpu.note ? `${gpu.state}: ${gpu.note}` : gpu.state);
  const reserved = gpu.reservedFor?.map(name => h('div.note', 'Reserved for ', link('gang', name)));
  return [gpu.index, [use, gpu.split && h('div.note', 'Split into MIG instances'), booked, reserved, gpu.fault && h('p.reason', {class: gpu.state === 'Unavailable' ? 'bad' : 'warn'}, gpu.fault)]];
}

const bookingRow = b => [[b.name, b.active && badge('Active', 'warn')], b.maintenance ? 'Maintenance' : 'The people whom it names',
  b.gpus ? `GPU${b.gpus.length > 1 ? 's' : ''} ${b.gpus.join(', ')}` : 'The whole node', b.times];

export function nodePage(state, name) {
  if (unreadable('gangqueues')) return [heading(name), unreadable('gangqueues')];
  const node = state.nodeByName.get(name);
  if (!node) return [heading(name), empty('The scheduler lists no node of this name that has GPUs. ', state.omissions)];
  const facts = [node.model, node.fabric, node.clique && `clique ${node.clique}`, ...state.levels.map(l => node.domains?.[l] && `${l} ${node.domains[l]}`), gpusOf([node])];
  return [
    heading([name, marks(node)], facts.filter(Boolean).join(' · '), link('cluster', '', 'All nodes')),
    node.gpus ? h('div.split',
      h('figure.card.padded', drawing(state, node), h('figcaption.note',
        node.fabric === 'PCIe' ? 'These GPUs have no NVLink. ' : 'Lines are NVLinks. ', node.linked && `Largest free connected set: ${node.linked}.`)),
      table(['GPU', 'Held by'], node.gpus, gpu => `gpu ${gpu.index}`, gpu => gpuRow(gpu, node))) :
      unreadable('gputopologies') || empty('The scheduler has no GPUTopology for this node, so its links are not known and its GPUs are used by count.'),
    node.unplaced && section(node.gpus ? 'Also here, on GPUs that are not known' : 'Held by', h('div.card.padded', node.unplaced.map(holderLine))),
    node.bookings && section('Bookings', table(['Booking', 'For', 'Takes', 'When'], node.bookings, b => b.name, bookingRow)),
    state.bookingsHidden && h('p.note.foot', 'Bookings cannot be shown: you may not read gpureservations.'),
  ];
}
