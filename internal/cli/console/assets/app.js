// Routes, and the frame around each page.

import {empty, h, sentence, show} from './dom.js';
import {call, follow, store, takeToken} from './store.js';
import {clusterPage, nodePage} from './cluster.js';
import {gangPage, queuePage} from './gangs.js';
import {overviewPage} from './overview.js';
import {quotaPage, quotasPage} from './quotas.js';

// Each page belongs to a tab.
const pages = new Map([
  ['', ['', overviewPage]],
  ['queue', ['queue', queuePage]],
  ['gang', ['queue', gangPage]],
  ['cluster', ['cluster', clusterPage]],
  ['node', ['cluster', nodePage]],
  ['quotas', ['quotas', quotasPage]],
  ['quota', ['quotas', quotaPage]],
]);
const tabs = [['', 'Overview'], ['queue', 'Queue'], ['cluster', 'Cluster'], ['quotas', 'Quotas']];
const main = document.getElementById('page');

function route() {
  const [, page = '', ...rest] = location.hash.split('/');
  try {
    return {page, name: decodeURIComponent(rest.join('/'))};
  } catch {
    return {page, name: ''};
  }
}

function troubles() {
  const stale = store.state ? ' What you see may be out of date.' : '';
  if (store.link === 'refused') return ['This page has no valid token. Open the whole link that kubectl gangline console printed.'];
  if (store.link === 'lost') return [`Disconnected: kubectl gangline console has stopped. Run it again, and open the link that it prints.${stale}`];
  const problems = store.state?.problems ?? [];
  const down = problems.find(p => p.cause === 'Disconnected');
  if (down) return [`Disconnected: ${down.message}. The console keeps trying.${stale}`];
  // Problems of one cause differ only in their source, and make one line.
  return [...Map.groupBy(problems, p => p.cause).values()].map(same => sentence(same[0].message.replace(same[0].source, same.map(p => p.source).join(', '))));
}

store.draw = () => {
  const {page, name} = route(), {state} = store;
  const [tab, draw] = pages.get(page) ?? [null, () => empty('There is no such page.')];
  const live = store.link === 'live' && !state?.problems.some(p => ['Disconnected', 'SignedOut'].includes(p.cause));
  show(document.getElementById('top'),
    h('span.brand', h('img', {src: 'icon.svg', alt: ''}), 'Gangline'),
    h('nav', tabs.map(([to, text]) => h('a', {href: `#/${to}`, 'aria-current': to === tab && 'page'}, text))),
    state && h('span.who', h('span.pulse', {class: !live && 'off'}, live ? 'Live' : 'Offline'), h('span', state.cluster), h('b', state.me.user)));
  show(document.getElementById('banners'), troubles().map(text => h('p', text)));
  show(main, state && h('div', {'data-key': `${page}/${name}`}, draw(state, name)));
  document.title = `${name || tabs.find(([to]) => to === tab)?.[1] || 'Not found'} · Gangline`;
};

async function askRights() {
  const {page, name} = route(), asked = location.hash;
  if (!page.startsWith('quota')) return;
  // A failure shows in the banner, and the next turn asks again.
  const rights = await call('GET', `rights?quota=${encodeURIComponent(name)}`).catch(() => store.rights);
  if (asked !== location.hash) return;
  store.rights = rights;
  store.draw();
}

addEventListener('hashchange', () => {
  if (takeToken()) return location.reload();
  store.local = {};
  store.rights = null;
  store.draw();
  scrollTo(0, 0);
  main.focus({preventScroll: true});
  askRights();
});

addEventListener('keydown', event => {
  const search = main.querySelector('input');
  if (event.key === '/' && search && !event.target.closest('input, select, dialog')) {
    event.preventDefault();
    search.focus();
  }
});

takeToken();
follow();
askRights();
setInterval(askRights, 15000);
