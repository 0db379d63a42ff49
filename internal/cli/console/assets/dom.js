// Builds and updates the page. Every string becomes a text node or an attribute, never markup.

const svgTags = new Set(['svg', 'g', 'line', 'rect', 'text', 'title']);

// h makes an element: h('a.button', {href}, 'text', child). Attributes that begin with "on" are handlers.
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split('.');
  const el = svgTags.has(tag) ? document.createElementNS('http://www.w3.org/2000/svg', tag) : document.createElement(tag);
  const {class: more, ...attributes} = children[0]?.constructor === Object ? children.shift() : {};
  if (classes.length || more) el.setAttribute('class', [...classes, more].filter(Boolean).join(' '));
  el.handlers = [];
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith('on')) {
      el[name] = value;
      el.handlers.push(name);
    } else if (value !== false && value != null) {
      el.setAttribute(name, value === true ? '' : value);
    }
  }
  for (const child of children.flat(Infinity)) {
    if (child || child === 0) el.append(child);
  }
  return el;
}

// show makes the children of parent like the given ones. It keeps the elements that it can, and with them
// the focus, the selection and what has been typed. Elements with a data-key keep their identity.
export function show(parent, ...children) {
  patchChildren(parent, h('div', children));
}

const keyOf = node => node.dataset?.key;

function patchChildren(old, fresh) {
  const wanted = [...fresh.childNodes];
  const keys = new Set(wanted.map(keyOf));
  const keyed = new Map();
  for (const child of [...old.childNodes].filter(keyOf)) {
    if (keys.has(keyOf(child))) keyed.set(keyOf(child), child);
    else child.remove();
  }
  let at = old.firstChild;
  for (const node of wanted) {
    const match = keyOf(node) ? keyed.get(keyOf(node)) : at && !keyOf(at) ? at : null;
    keyed.delete(keyOf(node));
    if (match && match === at) at = at.nextSibling;
    else old.insertBefore(match ?? node, at);
    if (match) patch(match, node);
  }
  while (at) {
    const next = at.nextSibling;
    at.remove();
    at = next;
  }
}

function patch(old, fresh) {
  if (old.nodeName !== fresh.nodeName) return old.replaceWith(fresh);
  if (old.nodeType === Node.TEXT_NODE) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return;
  }
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const name of fresh.getAttributeNames()) {
    if (old.getAttribute(name) !== fresh.getAttribute(name)) old.setAttribute(name, fresh.getAttribute(name));
  }
  for (const name of [...old.handlers ?? [], ...fresh.handlers]) old[name] = fresh[name];
  old.handlers = fresh.handlers;
  patchChildren(old, fresh);
}

export const counted = (n, noun) => `${n.toLocaleString('en')} ${noun}${n === 1 ? '' : 's'}`;
export const sentence = text => text.replace(/^(?!kubectl)[a-z](?=[a-z]* )/, c => c.toUpperCase()).replace(/[. ]*$/, '.');
export const link = (page, name, ...text) => h('a', {href: `#/${page}/${encodeURIComponent(name)}`}, text.length ? text : name);
export const empty = (...text) => h('p.empty', text);
export const badge = (text, tone) => [' ', h('span.badge', {class: tone}, text)];

export function span(from, to) {
  if (!from) return '–';
  const minutes = Math.floor(Math.max(0, new Date(to) - new Date(from)) / 60000);
  if (minutes < 1) return 'under 1 min';
  if (minutes < 120) return `${minutes} min`;
  return minutes < 2880 ? `${Math.floor(minutes / 60)} h` : `${Math.floor(minutes / 1440)} days`;
}

const rowsShown = 200;

// table shows the first rows of items. row returns an item's cells, and key its identity.
export function table(headings, items, key, row) {
  return h('div.card.scrolls',
    h('table',
      h('thead', h('tr', headings.map(text => h('th', {scope: 'col'}, text)))),
      h('tbody', items.slice(0, rowsShown).map(item => h('tr', {'data-key': key(item)}, row(item).map(cell => h('td', [cell])))))),
    items.length > rowsShown && h('p.more', `The first ${rowsShown} of ${items.length.toLocaleString('en')} are shown.`));
}

export const section = (title, ...content) => h('section', {'data-key': title}, h('h2', title), content);

export const heading = (title, subtitle, ...tools) =>
  h('div.heading', h('div', h('h1', title), h('p.subtitle', [subtitle])), h('div.tools', tools));

export const clearToast = () => show(document.getElementById('toast'));

// A toast with a tone stays until its button is pressed.
export function toast(text, tone = '', [label, onclick] = ['Dismiss', clearToast]) {
  const box = document.getElementById('toast');
  clearTimeout(box.timer);
  show(box, h('div', {class: tone}, h('span', text), h('button.quiet', {onclick}, label)));
  if (!tone) box.timer = setTimeout(clearToast, 5000);
}
