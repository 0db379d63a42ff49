// A chart of stacked bars, which the pointer and the arrow keys can read bar by bar.

import {h} from './dom.js';
import {store} from './store.js';

// These are in pixels. Widths are in per cent, so that the chart fills any page and its text keeps its size.
const plotHeight = 260, labelsHeight = 24;
const fewestSlots = 7, mostLabels = 10;

export const sum = numbers => numbers.reduce((a, b) => a + b, 0);
export const swatch = s => h('i.swatch', {class: s.tone});

// ticksUpTo returns round numbers from 0 to at least the given one.
function ticksUpTo(most) {
  const unit = 10 ** Math.floor(Math.log10(most / 5)), step = unit * [1, 2, 5, 10].find(n => most <= 5 * n * unit);
  return Array.from({length: Math.ceil(most / step) + 1}, (_, i) => i * step);
}

function moveFocus(event) {
  const bar = event.target, all = bar.parentNode;
  const next = {ArrowLeft: bar.previousSibling ?? bar, ArrowRight: bar.nextSibling ?? bar, Home: all.firstChild, End: all.lastChild}[event.key];
  if (!next || event.altKey || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  next.focus();
}

// bars draws a bar for each period, which has a short and a long label. A series has a name, a tone and
// an amount for each period, and some amount is above 0. Written puts an amount into words.
export function bars({title, unit, periods, series, written}) {
  const totals = periods.map((_, i) => sum(series.map(s => s.amounts[i]))), ticks = ticksUpTo(Math.max(...totals));
  const y = amount => plotHeight * (1 - amount / ticks.at(-1));
  const slot = 100 / Math.max(periods.length, fewestSlots), x = at => `${at * slot}%`;
  const last = periods.length - 1, labelEvery = Math.ceil(periods.length / mostLabels);
  const remembered = periods.findIndex(p => p.long === store.local.bar), chosen = remembered < 0 ? last : remembered;

  function bar(period, i) {
    const choose = () => {
      store.local.bar = period.long;
      store.draw();
    };
    const present = series.filter(s => s.amounts[i] > 0);
    const label = [`${period.long}: ${written(totals[i])} ${unit}`, ...present.map(s => `${s.name} ${written(s.amounts[i])}`)].join('; ');
    let top = 0;
    const segment = s => {
      top += s.amounts[i];
      return h('rect.segment', {class: s.tone, x: x(i + 0.14), width: x(0.72), y: y(top), height: plotHeight - y(s.amounts[i])});
    };
    return h('g.bar', {'data-key': period.long, role: 'img', 'aria-label': label, tabindex: i === chosen ? 0 : -1, onfocus: choose, onpointerenter: choose, onkeydown: moveFocus},
      h('rect.column', {x: x(i), width: x(1), y: 0, height: plotHeight}), present.map(segment));
  }

  return h('figure.card.chart',
    h('div.scrolls', h('div.plot', h('svg', {width: '100%', height: plotHeight + labelsHeight, role: 'group', 'aria-label': `${title}. The left and right arrows move between the bars.`},
      h('g', {'aria-hidden': 'true'},
        h('rect.chosen', {x: x(chosen), width: x(1), y: plotHeight + 2, height: 3}),
        ticks.map(tick => [h('line', {x1: 0, x2: '100%', y1: y(tick), y2: y(tick)}),
          h('text.tick', {x: -8, y: y(tick) + 4}, tick.toLocaleString('en', {notation: 'compact', maximumSignificantDigits: 3}))]),
        periods.map((period, i) => (last - i) % labelEvery === 0 && h('text', {x: x(i + 0.5), y: plotHeight + 18}, period.short))),
      h('g', periods.map(bar))))),
    h('figcaption', h('p', h('b', periods[chosen].long), `: ${written(totals[chosen])} ${unit}`),
      h('p.legend', series.map(s => h('span', swatch(s), s.name, ' ', h('b', written(s.amounts[chosen])))))));
}
