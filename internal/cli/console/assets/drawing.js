// Draws a node's GPUs and NVLinks.

import {counted, h} from './dom.js';
import {colourOf} from './store.js';

const box = {width: 104, height: 52};
const column = 124;
const unheld = {Free: 'free', Idle: 'idle'};

// toneOf returns the classes that colour a GPU.
export function toneOf(gpu) {
  if (gpu.state === 'Unavailable') return 'fault';
  const tone = unheld[gpu.state] ?? colourOf(gpu.holders?.[0].gang);
  return [tone, gpu.state === 'Shared' && 'shared', gpu.fault && 'degraded'].filter(Boolean).join(' ');
}

export function useOf(gpu) {
  const holders = (gpu.holders ?? []).map(x => (x.kept ? 'kept for ' : '') + x.gang + (x.memoryGiB ? ` (${x.memoryGiB} GiB)` : ''));
  return [holders.join(', ') || gpu.state.toLowerCase(), gpu.split && 'split into MIG instances', gpu.note, gpu.reservedFor && `reserved for ${gpu.reservedFor.join(', ')}`, gpu.fault].filter(Boolean).join('; ');
}

// A mesh goes round a circle. Everything else goes in two rows: a switch between them, or each pair in a column.
function layout({links, switchLinks}) {
  const n = links.length, switched = switchLinks.some(Boolean);
  const peers = links.map(row => row.flatMap((count, j) => count ? [j] : []));
  if (peers.some(p => p.length > (switched ? 0 : 1))) {
    const rx = Math.max(190, n * 27), ry = Math.max(110, n * 20), width = 2 * rx + column, height = 2 * ry + box.height + 16;
    const angle = i => 2 * Math.PI * (i + 0.5) / n + Math.PI / 2;
    const at = links.map((_, i) => [width / 2 + rx * Math.cos(angle(i)), height / 2 + ry * Math.sin(angle(i))]);
    return {width, height, at, hub: switched && {width: 110}};
  }
  const order = [...new Set([...peers.flatMap((p, i) => p.length ? [i, p[0]] : []), ...links.keys()])];
  const columns = Math.ceil(n / 2), paired = peers.some(p => p.length);
  const width = Math.max(columns, 4) * column, height = switched ? 250 : paired ? 200 : 140, left = (width - (columns - 1) * column) / 2;
  const at = [];
  order.forEach((gpu, k) => {
    const [x, row] = paired ? [k >> 1, k & 1] : [k % columns, Math.floor(k / columns)];
    at[gpu] = [left + x * column, row ? height - 34 : 34];
  });
  return {width, height, at, hub: switched && {width: columns * column - 20, straight: true}};
}

// Up to three links are drawn side by side, and more as one thick line with their number.
function wire([x1, y1], [x2, y2], count, tone) {
  if (count > 3) {
    return h('g.wire', {class: tone}, h('line.thick', {x1, y1, x2, y2}), h('text', {x: (x1 + x2) / 2 + 9, y: (y1 + y2) / 2 + 4}, `×${count}`));
  }
  const length = Math.hypot(x2 - x1, y2 - y1);
  return h('g.wire', {class: tone}, Array.from({length: count}, (_, k) => {
    const shift = 5 * (k - (count - 1) / 2) / length, dx = shift * (y1 - y2), dy = shift * (x2 - x1);
    return h('line', {x1: x1 + dx, y1: y1 + dy, x2: x2 + dx, y2: y2 + dy});
  }));
}

function caption(gpu) {
  if (gpu.state === 'Unavailable') return `✕ ${gpu.fault?.split(':')[0] ?? 'unavailable'}`;
  if (gpu.split && !gpu.holders) return 'MIG';
  if (gpu.holders?.every(x => x.kept)) return 'kept';
  if (gpu.state === 'Shared') return `${gpu.holders.reduce((sum, x) => sum + (x.memoryGiB ?? 0), 0)} of ${gpu.memoryGiB} GiB`;
  return gpu.holders?.[0].gang.replace(/^[^/]*\//, '') ?? gpu.state.toLowerCase();
}

// drawing fades the GPUs that are not the focused gang's, if one is given.
export function drawing(state, node, focus) {
  const wiring = state.wirings[node.wiring], {width, height, at, hub} = layout(wiring);
  const holds = (gpu, gang) => gpu.holders?.some(x => x.gang === gang);
  const toneBetween = (i, j) => {
    const gang = node.gpus[i].holders?.[0].gang;
    return gang && holds(node.gpus[j], gang) && (!focus || gang === focus) ? colourOf(gang) : '';
  };
  const wires = wiring.links.flatMap((row, i) => row.map((count, j) => j > i && count > 0 && wire(at[i], at[j], count, toneBetween(i, j))));
  const spokes = wiring.switchLinks.map((count, i) => {
    const side = Math.sign(at[i][1] - height / 2), ends = hub?.straight ? [[at[i][0], at[i][1] - side * box.height / 2], [at[i][0], height / 2 + side * 16]] : [at[i], [width / 2, height / 2]];
    return count > 0 && wire(...ends, count, toneBetween(i, i));
  });
  const label = `${node.name}: ${counted(node.gpus.length, 'GPU')} and their NVLinks`;
  return h('svg.drawing', {viewBox: `0 0 ${width} ${height}`, width, role: 'img', 'aria-label': label}, wires, spokes,
    hub && h('g.hub', h('rect', {x: (width - hub.width) / 2, y: height / 2 - 16, width: hub.width, height: 32, rx: 6}), h('text', {x: width / 2, y: height / 2 + 5}, 'NVSwitch')),
    node.gpus.map((gpu, i) => {
      const [x, y] = at[i], text = [...caption(gpu)];
      return h('g.chip', {class: focus && !holds(gpu, focus) && gpu.state !== 'Unavailable' ? `${unheld[gpu.state] ?? 'other'} faded` : toneOf(gpu)},
        h('title', `GPU ${i}: ${useOf(gpu)}`),
        h('rect', {x: x - box.width / 2, y: y - box.height / 2, ...box, rx: 8}),
        h('text.name', {x, y: y - 4}, `GPU ${i}${gpu.fault && gpu.state !== 'Unavailable' ? ' ⚠' : ''}`),
        h('text', {x, y: y + 14}, text.length > 14 ? `${text.slice(0, 13).join('')}…` : text.join('')));
    }));
}
