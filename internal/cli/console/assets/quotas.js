// The quotas, and one quota with its users.

import {badge, counted, empty, h, heading, link, section, sentence, table, toast} from './dom.js';
import {call, store, unreadable} from './store.js';
import {confirmDelete, editQuota, quotaPath, reportSaved, settingsOf} from './editor.js';
import {filter, matches} from './gangs.js';
import {hours, labelOf} from './overview.js';

const readOnly = may => store.rights && !may &&
  h('p.notice', 'You can look, but not change quotas. That takes the ClusterRole ', h('code', 'gangline-quota-admin'), '.');

function covers(q) {
  const parts = [q.fields.default === 'true' && 'Everyone else', q.users.length && counted(q.users.length, 'user'), q.groups.length && counted(q.groups.length, 'group')];
  return parts.filter(Boolean).join(', ') || badge('Nobody', 'warn');
}

function gpusOf(account) {
  const limit = account?.limits.find(l => l.name === 'nvidia.com/gpu');
  return h('span.whole', account?.gpus ?? '0', limit && ` of ${limit.limit}`);
}

const otherLimits = account => account.limits.filter(l => l.name !== 'nvidia.com/gpu').map(l => h('div', `${labelOf(l.name)}: ${l.used} of ${l.limit}`));

export function quotasPage(state) {
  const quotas = state.quotas.filter(q => matches(q.name, q.users, q.groups)), accounts = state.accounts.filter(a => matches(a.user, a.quotas));
  const none = unreadable('userquotas') || empty(state.quotas.length ? 'No quota matches the filter.' : 'There are no quotas, so nobody is limited.');
  return [
    heading('Quotas', 'What each person may hold, across all namespaces.', filter('Filter by quota or user'),
      store.rights?.create && h('button.primary', {onclick: () => editQuota()}, 'New quota')),
    readOnly(store.rights?.create || store.rights?.update),
    quotas.length ? table(['Quota', 'Covers', 'Limits', 'GPUs in use', 'GPUs waiting'], quotas, q => q.name,
      q => [link('quota', q.name), covers(q), settingsOf(q).map(([label, value]) => h('div', `${label}: `, h('b', value))), q.used, q.waiting]) : none,
    accounts.length > 0 && section('Everyone’s use', table(['User', 'GPUs', 'GPUs waiting', 'GPU-hours this month', 'Quotas'], accounts, a => a.user,
      a => [a.user, gpusOf(a), a.waitingGPUs, hours(a.gpuHours.month), a.quotas.length ? a.quotas.map(name => h('div', link('quota', name))) : 'None'])),
  ];
}

async function changeMembers(q, edit, done) {
  try {
    reportSaved(done, await call('PATCH', quotaPath(q.name), edit));
    return true;
  } catch (error) {
    toast(sentence(error.message), 'bad');
    return false;
  }
}

// picker is a search over the known users and groups, which also takes a name that nobody has seen yet.
function picker(q) {
  const local = store.local, text = local.typed?.trim() ?? '';
  const named = s => (s.group ? q.groups : q.users).includes(s.name);
  const found = local.found?.matches.filter(s => s.name.toLowerCase().includes(text.toLowerCase())) ?? [];
  const typed = text ? [false, true].map(group => ({name: text, group, known: 'as typed'})) : [];
  const options = !local.open ? [] : [...found, ...typed.filter(t => !found.some(s => s.name === t.name && s.group === t.group))].filter(s => !named(s));
  const active = Math.min(local.active ?? 0, options.length - 1);
  const update = changes => {
    Object.assign(local, changes);
    store.draw();
  };
  const search = async event => {
    const {value} = event.target;
    update({typed: value, open: true, active: 0, searching: true});
    // Without an answer, the name can still be added as typed.
    const found = await call('GET', `subjects?q=${encodeURIComponent(value)}`).catch(() => null);
    if (local.typed === value) update({found, searching: false});
  };
  const add = async s => {
    if (await changeMembers(q, s.group ? {addGroups: [s.name]} : {addUsers: [s.name]}, `Added ${s.name} to ${q.name}.`)) {
      document.getElementById('member').value = '';
      update({typed: '', open: false});
    }
  };
  const onkeydown = event => {
    const step = {ArrowDown: 1, ArrowUp: options.length - 1}[event.key];
    if (step !== undefined && !local.open) search(event);
    else if (step !== undefined) update({active: (active + step) % options.length || 0});
    // Until the answer is in, the first option is only the part of a name that has been typed.
    else if (event.key === 'Enter' && options.length && !local.searching) add(options[active]);
    else if (event.key === 'Escape') update({open: false});
    else return;
    event.preventDefault();
  };
  return h('div.picker', {'data-key': 'picker'},
    h('input', {
      id: 'member', role: 'combobox', placeholder: 'Add a user or group: type to search', 'aria-label': 'Add a user or group', autocomplete: 'off', spellcheck: 'false',
      'aria-controls': 'options', 'aria-autocomplete': 'list', 'aria-expanded': String(options.length > 0), 'aria-activedescendant': active >= 0 && `option-${active}`,
      oninput: search, onclick: search, onblur: () => update({open: false}), onkeydown,
    }),
    h('div.options', {hidden: !options.length, onmousedown: event => event.preventDefault()},
      h('ul', {id: 'options', role: 'listbox', 'aria-busy': String(!!local.searching)}, options.map((s, i) =>
        h('li', {id: `option-${i}`, role: 'option', 'aria-selected': String(i === active), onclick: () => add(s)},
          h('span', s.name), h('span.note', `${s.group ? 'group' : 'user'} · ${s.known}`)))),
      local.found?.bindingsRead === false && h('p.more', 'You may not list all role bindings, so some users are not offered.')));
}

function members(state, q, mayEdit) {
  const accounts = new Map(state.accounts.map(a => [a.user, a])), named = new Set(q.users);
  const rows = [
    ...q.groups.map(name => ({name, how: 'Group', edit: {removeGroups: [name]}})),
    ...q.users.map(name => ({name, how: 'Named', edit: {removeUsers: [name]}, account: accounts.get(name)})),
    ...state.accounts.filter(a => a.quotas.includes(q.name) && !named.has(a.user)).map(account => ({name: account.user, how: 'By group or default', account})),
  ].filter(r => matches(r.name));
  const remove = r => mayEdit && r.edit && h('button.quiet', {
    'aria-label': `Remove ${r.name}`,
    async onclick() {
      if (await changeMembers(q, r.edit, `Removed ${r.name} from ${q.name}.`)) document.getElementById('member')?.focus();
    },
  }, 'Remove');
  if (!rows.length) return empty(store.local.filter ? 'Nobody matches the filter.' : q.fields.default === 'true' ? 'It covers whoever no other quota covers.' : 'It covers nobody yet.');
  return table(['Name', 'Covered', 'GPUs', 'GPUs waiting', 'Other limits', ''], rows, r => `${r.how} ${r.name}`,
    r => [r.name, r.how, ...r.account ? [gpusOf(r.account), r.account.waitingGPUs, otherLimits(r.account)] : ['', '', ''], remove(r)]);
}

export function quotaPage(state, name) {
  const q = state.quotas.find(q => q.name === name), may = store.rights ?? {};
  if (!q) return [heading(name), empty('There is no quota of this name. ', link('quotas', '', 'All quotas'))];
  const settings = settingsOf(q);
  return [
    heading([name, q.fields.default === 'true' && badge('Default')], `Its users hold ${q.used} GPUs and wait for ${q.waiting}.`,
      may.delete && h('button', {onclick: () => confirmDelete(q)}, 'Delete'),
      may.update && h('button.primary', {onclick: () => editQuota(q)}, 'Edit limits')),
    readOnly(may.update),
    section('Limits', settings.length ? h('div.meters', settings.map(([label, value]) => h('div.card.meter', h('h3', label), h('p.figure', h('b', value))))) : empty('It sets no limit.')),
    section('Users and groups', h('div.tools.spread', may.update && picker(q), (q.users.length > 20 || store.local.filter) && filter('Filter its users')), members(state, q, may.update)),
  ];
}
