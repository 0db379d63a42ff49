// The box that adds users and groups to a quota.

import {counted, h} from './dom.js';
import {call, store} from './store.js';
import {change} from './forms.js';
import {quotaPath} from './editor.js';

const kindOf = group => group ? 'group' : 'user';
const keyOf = option => `${kindOf(option.group)} ${option.names.join('\n')}`;

// optionsFor returns what the text could mean. Meant is the option that Enter takes before an arrow key has
// chosen one. There is none unless the text has only one reading, so Enter never adds whom it does not name.
function optionsFor(q, text, found) {
  const one = (name, group, known) => {
    const member = (group ? q.groups : q.users).includes(name);
    return {names: [name], group, member, note: `${kindOf(group)} · ${member ? 'in this quota already' : known}`};
  };
  const both = make => [make(false), make(true)];
  const known = (found?.matches ?? []).filter(s => s.name.toLowerCase().includes(text.toLowerCase())).map(s => one(s.name, s.group, s.known));
  if (!text) return {options: known.filter(o => !o.member)};
  const typed = both(group => one(text, group, 'as typed')).filter(t => !known.some(k => keyOf(k) === keyOf(t)));
  const exact = [...known, ...typed.filter(t => t.member)].filter(o => o.names[0] === text);
  // Spaces may part names, or be part of one.
  const listed = found?.text === text && found.names.length > 0 && found.names[0] !== text, names = listed ? found.names : text.split(/\s+/);
  const lists = listed || names.length > 1 ? both(group => ({names, group, note: counted(names.length, kindOf(group))})) : [];
  // One name may have a comma, but a pasted list is never one name.
  const options = [...new Set([...exact, ...lists, ...known.filter(o => !o.member), ...listed && text.includes(';') ? [] : typed])];
  if (exact.length) return {options, meant: exact.find(o => o.member) ?? (exact.length === 1 ? exact[0] : undefined)};
  return {options, meant: listed || !lists.length && !known.length ? options[0] : undefined};
}

const nameOf = ({names}) => names.length > 6 ? `${names.slice(0, 5).join(', ')} and ${names.length - 5} more` : names.join(', ');

// A box of one line would turn the line ends of a pasted list into spaces.
function onpaste(event) {
  const lines = event.clipboardData.getData('text/plain').trim().split(/\s*[\r\n\t]\s*/), box = event.target;
  if (lines.length < 2) return;
  event.preventDefault();
  box.setRangeText(lines.join('; '), box.selectionStart, box.selectionEnd, 'end');
  box.dispatchEvent(new Event('input'));
}

// picker is a search over the known users and groups, which also takes a name that nobody has seen yet, or a list.
export function picker(q) {
  const local = store.local;
  const current = () => {
    const {options, meant} = local.open ? optionsFor(q, local.typed, local.found) : {options: []};
    // The choice is kept by name, since the list may change under it.
    return {options, active: local.chosen ? options.find(o => keyOf(o) === local.chosen) : !local.searching && meant};
  };
  const update = changes => {
    Object.assign(local, changes);
    store.draw();
  };
  const search = async event => {
    const text = event.target.value.trim(), turn = local.turn = {};
    update({typed: text, open: true, chosen: null, searching: true, entered: false});
    const found = await call('GET', `subjects?q=${encodeURIComponent(text)}`).catch(() => null);
    if (local.turn !== turn) return;
    update({found: found && {...found, text}, searching: false});
    if (local.entered && found) add(current().active);
  };
  const add = async option => {
    if (!option || option.member) return;
    const {typed} = local, edit = {[option.group ? 'addGroups' : 'addUsers']: option.names};
    const whom = option.names.length > 1 ? option.note : `the ${kindOf(option.group)} ${option.names[0]}`;
    const added = await change(`Adding ${whom}…`, `Added ${whom} to ${q.name}.`, signal => call('PATCH', quotaPath(q.name), edit, signal));
    const box = document.getElementById('member');
    // The next name may have been begun meanwhile.
    if (added && store.local === local && box?.value.trim() === typed) {
      box.value = '';
      update({typed: '', open: false});
    }
  };
  const {options, active} = current(), at = options.indexOf(active);
  const onkeydown = event => {
    const next = {ArrowDown: (at + 1) % options.length, ArrowUp: at > 0 ? at - 1 : options.length - 1}[event.key];
    if (event.isComposing || next === undefined && !['Enter', 'Escape'].includes(event.key)) return;
    event.preventDefault();
    if (event.key === 'Escape') update({open: false});
    else if (!local.open) search(event);
    else if (next !== undefined) update({chosen: options[next] && keyOf(options[next])});
    // What the text means is known only once the search has answered.
    else if (local.searching && !local.chosen) local.entered = true;
    else add(active);
  };
  return h('div.picker', {'data-key': 'picker'},
    h('input', {
      id: 'member', role: 'combobox', placeholder: 'Add a user or group: type to search, or paste a list', 'aria-label': 'Add a user or group', autocomplete: 'off', spellcheck: 'false',
      'aria-controls': 'options', 'aria-autocomplete': 'list', 'aria-expanded': String(options.length > 0), 'aria-activedescendant': at >= 0 && `option-${at}`,
      oninput: search, onclick: search, onblur: () => update({open: false}), onkeydown, onpaste,
    }),
    h('div.options', {hidden: !options.length, onmousedown: event => event.preventDefault()},
      h('ul', {id: 'options', role: 'listbox', 'aria-busy': String(!!local.searching)}, options.map((o, i) =>
        h('li', {id: `option-${i}`, 'data-key': keyOf(o), role: 'option', 'aria-selected': String(i === at), 'aria-disabled': o.member && 'true', onclick: () => add(o)},
          h('span', nameOf(o)), h('span.note', o.note)))),
      !active && !local.searching && h('p.more', 'Choose one with the arrow keys or the mouse.'),
      local.found?.bindingsRead === false && h('p.more', 'You may not list all role bindings, so some users are not offered.')));
}
