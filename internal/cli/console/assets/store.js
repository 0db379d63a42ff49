// Talks to kubectl gangline console, and holds what the pages draw.

import {empty} from './dom.js';

export const store = {
  state: null,
  // link is live, lost or refused.
  link: 'live',
  // rights is what the user may do to the quota on the page, or null until that is known.
  rights: null,
  // local is what the present page remembers between draws.
  local: {},
  draw() {},
};

// The link's token moves into this origin's storage, so that it leaves the address bar and reaches new tabs.
export function takeToken() {
  const token = location.hash.match(/^#token=(\w+)$/)?.[1];
  if (!token) return false;
  localStorage.setItem('token', token);
  history.replaceState(null, '', '#/');
  return true;
}

export async function call(method, path, body, signal) {
  let response;
  try {
    const headers = {Authorization: `Bearer ${localStorage.getItem('token')}`, 'Content-Type': 'application/json'};
    response = await fetch(`/api/${path}`, {method, headers, signal, body: body && JSON.stringify(body)});
  } catch {
    throw new Error('the console does not answer: is kubectl gangline console still running?');
  }
  const answer = await response.json();
  if (!response.ok) throw Object.assign(new Error(answer.message), answer, {status: response.status});
  return answer;
}

export const gangName = g => g.label;

// unreadable stands in for what cannot be read. While the cluster only does not answer, the last state is kept.
export const unreadable = (...sources) => store.state.problems.some(p => sources.includes(p.source) && p.cause !== 'Disconnected') &&
  empty('This cannot be shown: see the message above.');

const pause = ms => new Promise(done => setTimeout(done, ms));

// follow asks for each next state. A hidden tab asks for none, since a browser gives a site few connections.
export async function follow() {
  let version = 0;
  for (;;) {
    while (document.hidden && store.state) await pause(500);
    const began = performance.now();
    try {
      const state = await call('GET', `state?after=${version}`);
      version = state.version;
      store.state = index(state);
      store.link = 'live';
    } catch (error) {
      version = 0;
      store.link = error.status === 401 ? 'refused' : 'lost';
    }
    const received = performance.now();
    store.draw();
    // The larger the cluster, the longer a draw takes, and the less often it is done.
    await pause(store.link === 'live' ? Math.max(300 - (received - began), 8 * (performance.now() - received)) : 2000);
  }
}

function index(state) {
  for (const list of ['problems', 'quotas', 'accounts', 'levels', 'waiting', 'running', 'nodes']) state[list] ??= [];
  state.nodeByName = new Map(state.nodes.map(n => [n.name, n]));
  assignColours(state.running);
  return state;
}

const palette = 8;
let colours = new Map();
export const colourOf = gang => colours.has(gang) ? `c${colours.get(gang)}` : 'other';

// A gang keeps its colour, and a new one gets the colour that is least used on its nodes.
function assignColours(gangs) {
  const next = new Map(), uses = new Map(), overall = Array(palette).fill(0);
  const usesOn = place => uses.get(place.node) ?? uses.set(place.node, Array(palette).fill(0)).get(place.node);
  for (const known of [true, false]) {
    for (const g of gangs.filter(g => colours.has(gangName(g)) === known)) {
      const cost = overall.map((n, c) => n + 1e6 * g.places.reduce((sum, place) => sum + usesOn(place)[c], 0));
      const colour = colours.get(gangName(g)) ?? cost.indexOf(Math.min(...cost));
      next.set(gangName(g), colour);
      overall[colour]++;
      for (const place of g.places) usesOn(place)[colour]++;
    }
  }
  colours = next;
}
