// Says whether what the page shows is current and whole, and why not.

import {empty, sentence} from './dom.js';
import {store} from './store.js';

// pulse returns the word in the header, and its tone. Only a page that is current and whole is Live.
export function pulse() {
  const {link, state} = store, has = (...causes) => state.problems.some(p => causes.includes(p.cause));
  if (link === 'asking') return ['Connecting', 'warn'];
  if (link !== 'live' || has('Disconnected', 'SignedOut')) return ['Offline', 'bad'];
  if (store.broken || state.outdated) return ['Out of date', 'bad'];
  return state.problems.length ? ['Incomplete', 'warn'] : ['Live', 'good'];
}

// troubles returns the text of each banner.
export function troubles() {
  const {link, state} = store, stale = state ? ' What you see may be out of date.' : '';
  if (link === 'refused' && !state) return ['This page has no valid token. Open the whole link that kubectl gangline console printed.'];
  if (link === 'refused') return [`Disconnected: kubectl gangline console has been restarted. Open the new link that it printed.${stale}`];
  if (link === 'lost') return [`Disconnected: kubectl gangline console has stopped or cannot be reached. The page keeps trying.${stale}`];
  if (!state) return [];
  const down = state.problems.find(p => p.cause === 'Disconnected');
  if (down) return [`Disconnected: ${down.message}. The console keeps trying.${stale}`];
  // Problems of one cause differ only in their source, and make one line.
  const problems = [...Map.groupBy(state.problems, p => p.cause).values()].map(same => sentence(same[0].message.replace(same[0].source, same.map(p => p.source).join(', '))));
  return [...problems, state.outdated, store.broken && 'This page could not be drawn. Reload it.'].filter(Boolean);
}

// unreadable stands in for a part of a page whose sources are not known, so that the page never says that
// something does not exist because it could not look. While the cluster only does not answer, the last state is kept.
export function unreadable(...sources) {
  const {unread, problems} = store.state;
  const unknown = source => unread.includes(source) || problems.some(p => p.source === source && p.cause !== 'Disconnected');
  return sources.some(unknown) && empty('This cannot be shown: see the message above.');
}
