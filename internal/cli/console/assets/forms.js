// Runs a change to the cluster so that the user sees it under way, can stop it, and learns what became of it.

import {clearToast, h, sentence, show, toast} from './dom.js';

export const reportSaved = (done, {warnings}) => toast([done, ...warnings].join(' '), warnings.length ? 'warn' : '');

// A request that has left cannot be called back, so its outcome is not known.
const mayBeStored = 'If the cluster had already taken the change, it shows on this page once that is live.';
const reportStopped = () => toast(`Stopped. ${mayBeStored}`, 'warn');
const describe = error => sentence(error.message) + (error.unsure ? ` ${mayBeStored}` : '');

let changing = false;

// change runs one request, which has no form, unless another is under way. It returns whether that succeeded.
export async function change(doing, done, request) {
  if (changing) return false;
  changing = true;
  const stop = new AbortController();
  toast(doing, 'busy', ['Cancel', () => stop.abort()]);
  try {
    reportSaved(done, await request(stop.signal));
    return true;
  } catch (error) {
    if (stop.signal.aborted) reportStopped();
    else toast(describe(error), 'bad');
    return false;
  } finally {
    changing = false;
  }
}

// ask shows a form, and closes it when submit returns. What submit throws is shown in the form. Submit
// must read the form before its first await, since the fields are locked from then on.
export function ask({title, fields, button, doing, submit}) {
  const problem = h('div', {role: 'alert', tabindex: -1}), inputs = h('fieldset', fields), label = button.textContent, stop = new AbortController();
  const setBusy = busy => {
    inputs.disabled = button.disabled = busy;
    button.textContent = busy ? doing : label;
  };
  const onsubmit = async event => {
    event.preventDefault();
    const form = event.target, submitted = submit(form, stop.signal);
    show(problem);
    setBusy(true);
    try {
      await submitted;
      dialog.close();
    } catch (error) {
      if (stop.signal.aborted) return reportStopped();
      if (error.stored) {
        dialog.close();
        return toast(describe(error), 'bad');
      }
      setBusy(false);
      show(problem, h('p.problem', describe(error)));
      // On the button, a second Enter would override a collision before it has been read.
      (form.elements.namedItem(error.field ?? '') ?? problem).focus();
    }
  };
  const onclose = () => {
    stop.abort();
    dialog.remove();
  };
  const cancel = h('button', {type: 'button', onclick: () => dialog.close()}, 'Cancel');
  const dialog = h('dialog', {'aria-label': title, onclose}, h('form', {onsubmit}, h('h2', title), inputs, problem, h('div.tools', cancel, button)));
  // An earlier “Saved” would be read as this form's.
  if (!changing) clearToast();
  document.body.append(dialog);
  dialog.showModal();
}
