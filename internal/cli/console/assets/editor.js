// The dialogs that make, edit and delete a quota. They lie outside the live page, which so never
// disturbs what is being typed.

import {h, toast} from './dom.js';
import {ask, reportSaved} from './forms.js';
import {call, store} from './store.js';

// Each has its label, and what its input says while it is empty.
const usual = new Map([
  ['perUser.nvidia.com/gpu', ['GPUs per user', 'None; such as 8']],
  ['total.nvidia.com/gpu', ['GPUs for all together', 'None; such as 64']],
  ['perUser.cpu', ['CPUs per user', 'None; such as 96']],
  ['perUser.memory', ['Memory per user', 'None; such as 512Gi']],
  ['gpuHours', ['GPU-hours per user', 'None; such as 500/month']],
  ['guaranteedGPUs', ['Guaranteed GPUs per user', 'None; such as 2']],
  ['priorityClasses', ['Priority classes', 'Any; such as high,urgent']],
  ['maxRuntime', ['Longest run time', 'None; such as 48h']],
  ['reclaimIdleAfter', ['Reclaim idle GPUs after', 'Never; such as 2h']],
  ['parent', ['Parent team', 'None']],
  ['weight', ['Weight', '1 in a team; such as 3']],
  ['totalGuaranteedGPUs', ['Team’s floor in GPUs', 'None; such as 16']],
]);
const ofTeam = ['parent', 'weight', 'totalGuaranteedGPUs'];
const blank = {default: 'false', whenExceeded: 'Queue'};

function labelOf(field) {
  const [, group, name] = field.match(/^(\w+)\.?(.*)$/s);
  return usual.get(field)?.[0] ?? {perUser: `${name} per user`, total: `${name} for all together`, gpuModels: `${name} GPUs per user`, default: 'Default'}[group] ?? 'Over the limit';
}

const limitsOf = fields => [...new Set([...usual.keys(), ...Object.keys(fields)])].filter(field => !(field in blank));

// settingsOf lists what a quota sets, as pairs of label and value.
export function settingsOf({fields}) {
  const set = limitsOf(fields).filter(field => field in fields);
  return [...set, ...fields.whenExceeded === 'Reject' ? ['whenExceeded'] : []].map(field => [labelOf(field), fields[field]]);
}

export const isParent = q => store.state.tree.teams.some(t => t.parent === q.name);

export const quotaPath = name => `quotas/${encodeURIComponent(name)}`;

const input = (label, name, value, more) => h('label', label, h('input', {name, value, autocomplete: 'off', spellcheck: 'false', ...more}));

// editQuota makes a new quota if none is given.
export function editQuota(q) {
  const base = {...q?.fields ?? blank};
  const limit = field => input(labelOf(field), field, base[field], {placeholder: usual.get(field)?.[1] ?? 'None', list: field === 'parent' && 'parents'});
  const limits = h('div.fields', limitsOf(base).filter(field => !ofTeam.includes(field)).map(limit));
  const model = h('input', {placeholder: 'GPU model, such as H100', 'aria-label': 'GPU model', onkeydown: event => event.key === 'Enter' && addModel(event)});
  const control = field => {
    if (!model.form.elements.namedItem(field)) limits.append(limit(field));
    return model.form.elements.namedItem(field);
  };
  const addModel = event => {
    event.preventDefault();
    const field = `gpuModels.${model.value.trim()}`;
    if (!model.value.trim()) return model.focus();
    model.value = '';
    control(field).focus();
  };
  const fields = [
    !q && input('Name', 'name', '', {required: true, placeholder: 'ml-research'}),
    limits,
    h('div.tools.inline', model, h('button', {type: 'button', onclick: addModel}, 'Limit this model')),
    h('div', {role: 'group', 'aria-labelledby': 'of-team'},
      h('p.note.lead', {id: 'of-team'}, 'Any of these three makes the quota a team, which shares the GPUs with other teams by weight.'),
      h('div.fields', ofTeam.map(limit)),
      h('datalist', {id: 'parents'}, store.state.quotas.filter(other => other.name !== q?.name).map(other => h('option', {value: other.name})))),
    h('label', 'A job that does not fit now', h('select', {name: 'whenExceeded'},
      [['Queue', 'Waits'], ['Reject', 'Is refused at submit']].map(([value, text]) => h('option', {value, selected: base.whenExceeded === value}, text)))),
    h('label.check', h('input', {type: 'checkbox', name: 'default', checked: base.default === 'true'}), 'Also cover whoever no other quota covers'),
  ];
  // takeTheirs brings another person's changes into the form, except where this user has changed the same setting.
  const takeTheirs = (theirs, changes) => {
    const contested = field => changes.some(c => c.field === field);
    for (const [field, value] of Object.entries(theirs)) {
      base[field] = value;
      if (contested(field)) continue;
      if (field === 'default') control(field).checked = value === 'true';
      else control(field).value = value;
    }
    const said = Object.entries(theirs).map(([field, value]) => `${labelOf(field)} to ${value || 'none'}`).join(' and ');
    const kept = Object.keys(theirs).filter(contested).map(labelOf).join(' and ');
    return `Not saved: meanwhile someone else has set ${said}. ${kept ? `The form still has your value for ${kept}` : 'The form now shows that'}. Save again to store what it shows, or cancel`;
  };
  const submit = async (form, signal) => {
    const {name, ...values} = {...Object.fromEntries(new FormData(form)), default: String(form.elements.default.checked)};
    const changes = Object.entries(values).map(([field, to]) => ({field, to: to.trim()})).filter(c => c.to !== (base[c.field] ?? ''));
    try {
      if (q) return reportSaved(`Saved ${q.name}.`, await call('PATCH', quotaPath(q.name), {changes, shown: base}, signal));
      const {warnings} = await call('POST', `quotas?name=${encodeURIComponent(name.trim())}`, {changes}, signal);
      // Its users come next, on the page that opens.
      reportSaved(`Made ${name.trim()}.`, {warnings: warnings.filter(text => !text.includes('covers nobody'))});
      location.hash = `#/quota/${encodeURIComponent(name.trim())}`;
    } catch (error) {
      if (error.theirs) {
        error.message = takeTheirs(error.theirs, changes);
      } else if (error.field && error.message.startsWith(`${error.field} is `)) {
        error.message = labelOf(error.field) + error.message.slice(error.field.length);
      }
      throw error;
    }
  };
  ask({title: q ? `Edit ${q.name}` : 'New quota', fields, button: h('button.primary', 'Save'), doing: 'Saving…', submit});
}

export function confirmDelete(q) {
  let {seen} = q;
  const submit = async (form, signal) => {
    try {
      reportSaved(`Deleted ${q.name}.`, await call('DELETE', quotaPath(q.name), seen, signal));
    } catch (error) {
      if (error.seen) {
        seen = error.seen;
        error.message = 'Not deleted: meanwhile someone else has changed this quota. Delete again to delete it all the same, or cancel to look at it';
      }
      if (error.status !== 404) throw error;
      toast(`${q.name} has been deleted already.`);
    }
    location.hash = '#/quotas';
  };
  const fields = h('p', 'Its users then come under their other quotas or the default one, or have no limit. Running jobs go on.',
    isParent(q) && ' The teams below it move to the top of the tree, and show a problem until they get another parent or none.');
  ask({title: `Delete ${q.name}?`, fields, button: h('button.danger', 'Delete'), doing: 'Deleting…', submit});
}
