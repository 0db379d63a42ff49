// Talks to kubectl gangline console, and holds what the pages draw.

export const store = {
  state: null,
  // link is asking, live, lost or refused.
  link: 'asking',
  // broken is true if the last draw failed.
  broken: false,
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

// The server answers a request for news within 3 s, and any other within 30 s. These are in milliseconds.
const newsIsLate = 7000, newsIsLost = 10000, patience = 40000;

// call gives up when the signal says so. Begun is called when the answer begins to arrive.
export async function call(method, path, body, signal, begun) {
  let response, answer;
  try {
    const headers = {Authorization: `Bearer ${localStorage.getItem('token')}`, 'Content-Type': 'application/json'};
    signal = AbortSignal.any([AbortSignal.timeout(patience), signal].filter(Boolean));
    response = await fetch(`/api/${path}`, {method, headers, signal, body: body && JSON.stringify(body)});
    begun?.();
    answer = await response.json();
  } catch {
    throw Object.assign(new Error('kubectl gangline console does not answer'), {unsure: true});
  }
  if (!response.ok) throw Object.assign(new Error(answer.message), answer, {status: response.status});
  return answer;
}

export const gangName = g => g.label;

const pause = ms => new Promise(done => setTimeout(done, ms));

function setLink(link) {
  store.link = link;
  store.draw();
}

// news returns the state after a version. A cut network or a hung server closes no connection, so only time tells of them.
async function news(version) {
  const stop = new AbortController();
  const late = setTimeout(() => setLink('lost'), newsIsLate), lost = setTimeout(() => stop.abort(), newsIsLost);
  try {
    return await call('GET', `state?after=${version}`, undefined, stop.signal, () => clearTimeout(lost));
  } finally {
    clearTimeout(late);
    clearTimeout(lost);
  }
}

// follow asks for each next state. A hidden tab asks for none, since a browser gives a site few connections.
export async function follow() {
  for (;;) {
    if (document.hidden && store.state) {
      if (store.link === 'live') setLink('asking');
      await new Promise(done => document.addEventListener('visibilitychange', done, {once: true}));
    }
    const began = performance.now();
    try {
      store.state = index(await news(store.link === 'live' ? store.state.version : 0));
      store.link = 'live';
    } catch (error) {
      store.link = error.status === 401 ? 'refused' : 'lost';
    }
    const received = performance.now();
    store.draw();
    // The larger the cluster, the longer a draw takes, and the less often it is done.
    const rest = Math.min(8 * (performance.now() - received), 5000);
    await pause(store.link === 'live' ? Math.max(300 - (received - began), rest) : 1000);
  }
}

function index(state) {
  for (const list of ['problems', 'unread', 'quotas', 'accounts', 'levels', 'waiting', 'running', 'nodes']) state[list] ??= [];
  state.nodeByName = new Map(state.nodes.map(n => [n.name, n]));
  state.arrays = new Map(Object.entries(state.arrays));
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
