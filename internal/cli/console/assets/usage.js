// The GPU-hours that were held over time, as a chart and as tables.

import {counted, empty, h, heading, section, sentence, table} from './dom.js';
import {call, store} from './store.js';
import {unreadable} from './status.js';
import {bars, sum, swatch} from './bars.js';
import {filter, matches} from './gangs.js';
import {hours} from './overview.js';
import {percent} from './teams.js';

const tones = 6;
// This is in milliseconds.
const askEvery = 5000;

const written = amount => amount > 0 && amount < 0.05 ? '<0.1' : hours(amount);

// answerTo returns the latest answer to a query, if one has come. It asks again when the cluster has changed.
function answerTo(query, {version}) {
  const {local} = store;
  if (local.usage?.query !== query) local.usage = {query, askedAt: -Infinity};
  const {usage} = local;
  if (usage.version !== version && !usage.asking && performance.now() - usage.askedAt > askEvery) {
    Object.assign(usage, {asking: true, askedAt: performance.now()});
    call('GET', `usage?${query}`).then(chart => ({chart, version, error: null}), error => ({error})).then(outcome => {
      Object.assign(usage, outcome, {asking: false});
      store.draw();
    });
  }
  return usage;
}

function choice(name, label, chosen, options) {
  const onchange = event => {
    store.local[name] = event.target.value;
    store.draw();
  };
  return h('select', {'data-key': name, 'aria-label': label, onchange}, options.map(([value, text]) => h('option', {'data-key': `is ${value}`, value, selected: value === chosen}, text)));
}

function periodsOf(starts, per) {
  const formats = per === 'day' ? [{month: 'short', day: 'numeric'}, {weekday: 'short', month: 'short', day: 'numeric', year: 'numeric'}] :
    [{month: 'short', year: 'numeric'}, {month: 'long', year: 'numeric'}];
  const [short, long] = formats.map(format => new Intl.DateTimeFormat('en', {...format, timeZone: 'UTC'}).format);
  return starts.map((start, i) => ({short: short(new Date(start)), long: long(new Date(start)) + (i === starts.length - 1 ? ', so far' : '')}));
}

// drawn gives the largest series a colour each, and adds up the rest in grey.
function drawn(all) {
  const series = all.slice(0, tones).map((s, i) => ({name: s.name, amounts: s.hours, tone: `s${i}`})), rest = all.slice(tones);
  if (!rest.length) return series;
  const name = rest.length > 1 ? counted(rest.length, 'other') : rest[0].name;
  return [...series, {name, amounts: rest[0].hours.map((_, i) => sum(rest.map(s => s.hours[i]))), tone: 'other'}];
}

function figures(chart, {by, per, within}) {
  const all = chart.series.filter(s => matches(s.name));
  if (!chart.series.length) {
    return empty(`No GPU-hours are on record${within && ` for ${within}`} in the ${per}s that are kept. Those of running jobs show within a minute.`);
  }
  if (!all.length) return empty(`No ${by} matches the filter.`);
  const periods = periodsOf(chart.periods, per), series = drawn(all), total = sum(chart.series.map(s => s.total));
  const [By, Per] = [by, per].map(word => word[0].toUpperCase() + word.slice(1));
  return [
    bars({title: `GPU-hours by ${by} and ${per}`, unit: 'GPU-hours', periods, series, written}),
    section(`In all since ${periods[0].short}`, table([By, 'GPU-hours', 'Part'], all, s => `of ${s.name}`,
      s => [[swatch(series[Math.min(all.indexOf(s), tones)]), s.name], written(s.total), percent(s.total / total)])),
    section(`Each ${per}`, table([Per, ...series.map(s => s.name), 'Together'], [...periods.keys()].reverse(), i => periods[i].long,
      i => [h('span.whole', periods[i].long), ...series.map(s => written(s.amounts[i])), h('b', written(sum(series.map(s => s.amounts[i]))))])),
  ];
}

export function usagePage(state) {
  if (unreadable('userusages')) return [heading('Usage'), unreadable('userusages')];
  const {local} = store;
  local.by ??= state.tree.teams.length ? 'team' : 'user';
  const asked = {by: local.by, per: local.per ?? 'day', within: local.within ?? ''};
  const {chart, error} = answerTo(String(new URLSearchParams(asked)), state);
  // The choice of teams stays while another chart is on its way, and so keeps the focus.
  local.teams = chart?.teams ?? local.teams ?? [];
  const teams = [...new Set([...local.teams, asked.within])].filter(Boolean);
  return [
    heading('Usage', 'GPU-hours held, by the calendar in UTC.',
      choice('by', 'Split by', asked.by, [['team', 'By team'], ['user', 'By user']]),
      choice('per', 'Period', asked.per, [['day', 'Each day'], ['month', 'Each month']]),
      teams.length > 0 && choice('within', 'Team', asked.within, [['', 'Everyone'], ...teams.map(path => [path, `Within ${path}`])]),
      h('span', {'data-key': 'filter'}, filter('Filter by name'))),
    error && h('p.problem.lead', {'data-key': 'error'}, `The hours could not be read just now. ${sentence(error.message)}`),
    chart ? figures(chart, asked) : !error && empty('Loading…'),
  ];
}
