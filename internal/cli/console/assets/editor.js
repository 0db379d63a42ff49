// The dialogs that make, edit and delete a quota. They lie outside the live page, which so never
// disturbs what is being typed.

import {h, sentence, show, toast} from './dom.js';
import {call} from './store.js';

const usual = new Map([
  ['perUser.nvidia.com/gpu', ['GPUs per user', '8']],
  ['total.nvidia.com/gpu', ['GPUs for all together', '64']],
  ['perUser.cpu', ['CPUs per user', '96']],
  ['perUser.memory', ['Memory per user', '512Gi']],
  ['gpuHours', ['GPU-hours per user', '500/month']],
  ['guaranteedGPUs', ['Guaranteed GPUs per user', '2']],
  ['priorityClasses', ['Priority classes', 'high,urgent']],
]);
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

export const quotaPath = name => `quotas/${encodeURIComponent(name)}`;

export const reportSaved = (done, {warnings}) => toast([done, ...warnings].join(' '), warnings.length ? 'warn' : '');

// ask shows a form, and closes it when submit returns. What submit throws is shown in the form.
function ask(title, fields, button, submit) {
  const problem = h('div', {role: 'alert'});
  let busy = false;
  const onsubmit = async event => {
    event.preventDefault();
    if (busy) return;
    busy = true;
    try {
      await submit(event.target);
      dialog.close();
    } catch (error) {
      show(problem, h('p.problem', sentence(error.message)));
      event.target.elements.namedItem(error.field ?? '')?.focus();
    }
    busy = false;
  };
  const dialog = h('dialog', {'aria-label': title, onclose: () => dialog.remove()},
    h('form', {onsubmit}, h('h2', title), fields, problem, h('div.tools', h('button', {type: 'button', onclick: () => dialog.close()}, 'Cancel'), button)));
  document.body.append(dialog);
  dialog.showModal();
}

const input = (label, name, value, more) => h('label', label, h('input', {name, value, autocomplete: 'off', spellcheck: 'false', ...more}));

// editQuota makes a new quota if none is given.
export function editQuota(q) {
  const base = {...q?.fields ?? blank};
  const limit = field => input(labelOf(field), field, base[field], {placeholder: usual.has(field) ? `None; such as ${usual.get(field)[1]}` : 'None'});
  const limits = h('div.fields', limitsOf(base).map(limit));
  const model = h('input', {placeholder: 'GPU model, such as H100', 'aria-label': 'GPU model', onkeydown: event => event.key === 'Enter' && addModel(event)});
  const addModel = event => {
    event.preventDefault();
    const field = `gpuModels.${model.value.trim()}`;
    if (!model.value.trim()) return model.focus();
    if (!model.form.elements.namedItem(field)) limits.append(limit(field));
    model.value = '';
    model.form.elements.namedItem(field).focus();
  };
  const fields = [
    !q && input('Name', 'name', '', {required: true, placeholder: 'ml-research'}),
    limits,
    h('div.tools.inline', model, h('button', {type: 'button', onclick: addModel}, 'Limit this model')),
    h('label', 'A job that does not fit now', h('select', {name: 'whenExceeded'},
      [['Queue', 'Waits'], ['Reject', 'Is refused at submit']].map(([value, text]) => h('option', {value, selected: base.whenExceeded === value}, text)))),
    h('label.check', h('input', {type: 'checkbox', name: 'default', checked: base.default === 'true'}), 'Also cover whoever no other quota covers'),
  ];
  ask(q ? `Edit ${q.name}` : 'New quota', fields, h('button.primary', 'Save'), async form => {
    const {name, ...values} = {...Object.fromEntries(new FormData(form)), default: String(form.elements.default.checked)};
    const changes = Object.entries(values).map(([field, to]) => ({field, to: to.trim(), from: base[field] ?? ''})).filter(c => c.to !== c.from);
    try {
      if (q) return reportSaved(`Saved ${q.name}.`, await call('PATCH', quotaPath(q.name), {changes}));
      const {warnings} = await call('POST', `quotas?name=${encodeURIComponent(name.trim())}`, {changes});
      // Its users come next, on the page that opens.
      reportSaved(`Made ${name}.`, {warnings: warnings.filter(text => !text.includes('covers nobody'))});
      location.hash = `#/quota/${encodeURIComponent(name.trim())}`;
    } catch (error) {
      if (error.theirs) {
        Object.assign(base, error.theirs);
        const theirs = Object.entries(error.theirs).map(([field, value]) => `${labelOf(field)} to ${value || 'none'}`);
        error.message = `Not saved: meanwhile someone else has set ${theirs.join(' and ')}. Save again to replace that with yours, or cancel to keep it`;
      } else if (error.field && error.message.startsWith(`${error.field} is `)) {
        error.message = labelOf(error.field) + error.message.slice(error.field.length);
      }
      throw error;
    }
  });
}

export function confirmDelete(q) {
  const text = h('p', 'Its users then come under their other quotas or the default one, or have no limit. Running jobs go on.');
  ask(`Delete ${q.name}?`, text, h('button.danger', 'Delete'), async () => {
    reportSaved(`Deleted ${q.name}.`, await call('DELETE', quotaPath(q.name), q.seen));
    location.hash = '#/quotas';
  });
}
