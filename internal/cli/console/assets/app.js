// Routes, and the frame around each page.

import {empty, h, show} from './dom.js';
import {call, follow, store, takeToken} from './store.js';
import {pulse, troubles} from './status.js';
import {clusterPage, nodePage} from './cluster.js';
import {gangPage, queuePage} from './gangs.js';
import {overviewPage} from './overview.js';
import {quotaPage, quotasPage} from './quotas.js';
import {teamsPage} from './teams.js';
import {usagePage} from './usage.js';

// Each page belongs to a tab.
const pages = new Map([
  ['', ['', overviewPage]],
  ['queue', ['queue', queuePage]],
  ['gang', ['queue', gangPage]],
  ['cluster', ['cluster', clusterPage]],
  ['node', ['cluster', nodePage]],
  ['quotas', ['quotas', quotasPage]],
  ['quota', ['quotas', quotaPage]],
  ['teams', ['teams', teamsPage]],
  ['usage', ['usage', usagePage]],
]);
const tabs = [['', 'Overview'], ['queue', 'Queue'], ['cluster', 'Cluster'], ['quotas', 'Quotas'], ['teams', 'Teams'], ['usage', 'Usage']];
const main = document.getElementById('page');

function route() {
  const [, page = '', ...rest] = location.hash.split('/');
  try {
    return {page, name: decodeURIComponent(rest.join('/'))};
  } catch {
    return {page, name: ''};
  }
}

function drawPage() {
  const {page, name} = route(), {state} = store;
  const [tab, draw] = pages.get(page) ?? [null, () => empty('There is no such page.')];
  // A page that cannot be drawn must stop neither the banners nor the next draw.
  try {
    show(main, state && h('div', {'data-key': `${page}/${name}`}, draw(state, name)));
    store.broken = false;
  } catch (error) {
    store.broken = true;
    reportError(error);
  }
  const [word, tone] = state ? pulse() : [];
  show(document.getElementById('top'),
    h('span.brand', h('img', {src: 'icon.svg', alt: ''}), 'Gangline'),
    h('nav', tabs.map(([to, text]) => h('a', {href: `#/${to}`, 'aria-current': to === tab && 'page'}, text))),
    state && h('span.who', h('span.pulse', {class: tone}, word), h('span', state.cluster), h('b', state.me.user)));
  show(document.getElementById('banners'), troubles().map(text => h('p', text)));
  document.title = `${name || tabs.find(([to]) => to === tab)?.[1] || 'Not found'} · Gangline`;
}

// Removing an element that has the focus runs its handlers in the middle of a draw. A draw that they ask for comes afterwards.
let drawing = false;
store.draw = () => {
  if (drawing) return queueMicrotask(store.draw);
  drawing = true;
  try {
    drawPage();
  } finally {
    drawing = false;
  }
  if (!store.rights) askRights();
};

let askedAbout = null;
async function askRights() {
  const {page, name} = route(), asked = location.hash;
  // An API server that is starting denies everything.
  if (!page.startsWith('quota') || askedAbout === asked || !store.state || pulse()[0] === 'Offline') return;
  askedAbout = asked;
  // A failure shows in the banner, and the next turn asks again.
  const rights = await call('GET', `rights?quota=${encodeURIComponent(name)}`).catch(() => null);
  if (askedAbout === asked) askedAbout = null;
  if (!rights || asked !== location.hash) return;
  store.rights = rights;
  store.draw();
}

// The first click of a double click may move other things under the pointer, such as the next person's Remove.
addEventListener('click', event => {
  if (event.detail > 1 && event.target.closest('a, button, [role=option]')) {
    event.preventDefault();
    event.stopPropagation();
  }
}, {capture: true});

// Nor may an Enter that is held down go on to whatever gets the focus next.
addEventListener('keydown', event => {
  if (event.repeat && event.key === 'Enter') {
    event.preventDefault();
    event.stopPropagation();
  }
}, {capture: true});

addEventListener('hashchange', () => {
  if (takeToken()) return location.reload();
  store.local = {};
  store.rights = null;
  store.draw();
  scrollTo(0, 0);
  main.focus({preventScroll: true});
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
setInterval(askRights, 15000);
