// The quotas, and one quota with its users.

import {badge, counted, empty, h, heading, link, section, table} from './dom.js';
import {call, store} from './store.js';
import {unreadable} from './status.js';
import {confirmDelete, editQuota, isParent, quotaPath, settingsOf} from './editor.js';
import {change} from './forms.js';
import {picker} from './picker.js';
import {filter, matches} from './gangs.js';
import {hours, labelOf} from './overview.js';
import {kin, teamTable} from './teams.js';

const readOnly = may => store.rights && !may &&
  h('p.notice', 'You can look, but not change quotas. That takes the ClusterRole ', h('code', 'gangline-quota-admin'), '.');

function covers(q) {
  const parts = [q.fields.default === 'true' && 'Everyone else', q.users.length && counted(q.users.length, 'user'), q.groups.length && counted(q.groups.length, 'group')];
  return parts.filter(Boolean).join(', ') || (isParent(q) ? 'The teams below it' : badge('Nobody', 'warn'));
}

const over = limit => limit?.level === 'Over' && badge('Over the limit', 'bad');

function gpusOf(account) {
  const limit = account.limits.find(l => l.name === 'nvidia.com/gpu');
  return h('span.whole', h('span', account.gpus, limit && ` of ${limit.limit}`), over(limit));
}

const otherLimits = account => account.limits.filter(l => l.name !== 'nvidia.com/gpu').map(l => h('div', h('span', `${labelOf(l.name)}: ${l.used} of ${l.limit}`), over(l)));

// A namespace has the limits of its people's quota without being covered by it.
const quotasOf = account => [...new Set([...account.quotas, ...account.limits.map(l => l.quota)])];

function quotaLinks(account) {
  const links = quotasOf(account).map(name => h('div', link('quota', name), name === account.team && h('span.note', ' · their team'),
    !account.quotas.includes(name) && h('span.note', ' · by its people')));
  if (account.groupsUnknown) return [links, h('div.note', 'Their groups are not known until their next job.')];
  if (links.length) return links;
  return account.user.startsWith('namespace:') ? h('span.note', 'None of its own') : 'None';
}

export function quotasPage(state) {
  if (unreadable('userquotas')) return [heading('Quotas'), unreadable('userquotas')];
  const quotas = state.quotas.filter(q => matches(q.name, q.users, q.groups)), accounts = state.accounts.filter(a => matches(a.user, quotasOf(a)));
  const none = empty(state.quotas.length ? 'No quota matches the filter.' : 'There are no quotas, so nobody is limited.');
  return [
    heading('Quotas', 'What each person may hold, across all namespaces.', filter('Filter by quota or user'),
      store.rights?.create && h('button.primary', {onclick: () => editQuota()}, 'New quota')),
    readOnly(store.rights?.create || store.rights?.update),
    quotas.length ? table(['Quota', 'Covers', 'Limits', 'GPUs in use', 'GPUs waiting'], quotas, q => q.name,
      q => [[link('quota', q.name), q.problem && h('p.reason.warn', q.problem)], covers(q), settingsOf(q).map(([label, value]) => h('div', `${label}: `, h('b', value))), q.used, q.waiting]) : none,
    (accounts.length > 0 || unreadable('userusages')) && section('Everyone’s use', unreadable('userusages') || table(['User', 'GPUs', 'GPUs waiting', 'GPU-hours this month', 'Quotas'], accounts, a => a.user,
      a => [a.user, gpusOf(a), a.waitingGPUs, hours(a.gpuHours.month), quotaLinks(a)])),
  ];
}

function members(state, q, mayEdit, isTeam) {
  const accounts = new Map(state.accounts.map(a => [a.user, a])), named = new Set(q.users);
  const rows = [
    ...q.groups.map(name => ({name, how: 'Group', edit: {removeGroups: [name]}})),
    ...q.users.map(name => ({name, how: 'Named', edit: {removeUsers: [name]}, account: accounts.get(name)})),
    ...state.accounts.filter(a => quotasOf(a).includes(q.name) && !named.has(a.user))
      .map(account => ({name: account.user, how: account.quotas.includes(q.name) ? 'By group or default' : 'By its people', account})),
  ].filter(r => matches(r.name));
  const remove = r => mayEdit && r.edit && h('button.quiet', {
    'aria-label': `Remove ${r.name}`,
    async onclick() {
      const request = signal => call('PATCH', quotaPath(q.name), r.edit, signal);
      if (await change(`Removing ${r.name}…`, `Removed ${r.name} from ${q.name}.`, request)) document.getElementById('member')?.focus();
    },
  }, 'Remove');
  const nobody = isParent(q) ? 'Its people are those of the teams below it.' : 'It covers nobody yet.';
  if (!rows.length) return empty(store.local.filter ? 'Nobody matches the filter.' : q.fields.default === 'true' ? 'It covers whoever no other quota covers.' : nobody);
  const chargedElsewhere = ({account}) => isTeam && account?.team && account.team !== q.name && h('div.note', 'Charged to ', link('quota', account.team));
  const useIsKnown = !unreadable('userusages');
  return table(['Name', 'Covered', 'GPUs', 'GPUs waiting', 'Other limits', ''], rows, r => `${r.how} ${r.name}`,
    r => [r.name, [r.how, chargedElsewhere(r)], ...r.account && useIsKnown ? [gpusOf(r.account), r.account.waitingGPUs, otherLimits(r.account)] : ['', '', ''], remove(r)]);
}

export function quotaPage(state, name) {
  if (unreadable('userquotas')) return [heading(name), unreadable('userquotas')];
  const q = state.quotas.find(q => q.name === name), may = store.rights ?? {};
  if (!q) return [heading(name), empty('There is no quota of this name. ', link('quotas', '', 'All quotas'))];
  const settings = settingsOf(q), teams = kin(state.tree, t => t.name === name);
  return [
    heading([name, q.fields.default === 'true' && badge('Default')], `Its users hold ${q.used} GPUs and wait for ${q.waiting}.`,
      may.delete && h('button', {onclick: () => confirmDelete(q)}, 'Delete'),
      may.update && h('button.primary', {onclick: () => editQuota(q)}, 'Edit limits')),
    readOnly(may.update),
    q.problem && h('p.problem', {'data-key': 'problem'}, q.problem),
    section('Limits', settings.length ? h('div.meters', settings.map(([label, value]) => h('div.card.meter', h('h3', label), h('p.figure', h('b', value))))) : empty('It sets no limit.')),
    teams.length > 0 && section('In the tree of teams', unreadable('gangqueues') || teamTable(state.tree, teams)),
    section('Users and groups', h('div.tools.spread', may.update && picker(q), (q.users.length > 20 || store.local.filter) && filter('Filter its users')), members(state, q, may.update, teams.length > 0)),
  ];
}
