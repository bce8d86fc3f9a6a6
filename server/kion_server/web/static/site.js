"use strict";

/** One of the translated texts that an element carries, with its `{placeholders}` filled in. */
function text(element, name, values = {}) {
  return JSON.parse(element.dataset.texts)[name].replace(/\{(\w+)\}/g, (_, key) => values[key]);
}

function timeLeft(instant) {
  const total = Math.floor((instant - Date.now()) / 60000);
  const left = { days: Math.floor(total / 1440), hours: Math.floor(total / 60) % 24, minutes: total % 60 };
  const largestUnit = Object.keys(left).find((unit) => left[unit]) ?? "soon";
  return text(document.getElementById("status"), largestUnit, left);
}

function showLocalTimes() {
  // The page's language, in the browser's regional form of it if there is one.
  const { lang } = document.documentElement;
  const locale = navigator.languages.find((tag) => tag.split("-")[0] === lang) ?? lang;
  const short = { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit" };
  const plain = new Intl.DateTimeFormat(locale, short);
  const zoned = new Intl.DateTimeFormat(locale, { ...short, year: "numeric", timeZoneName: "short" });
  for (const time of document.querySelectorAll("time")) {
    const instant = new Date(time.dateTime);
    const { style } = time.dataset;
    time.textContent = (style === "short" ? plain : zoned).format(instant);
    if (style === "left" && instant > Date.now()) time.textContent += ` (${timeLeft(instant)})`;
  }
}

/** When a countdown ends, the phase changes, so the page asks the server for the new one. */
function tick() {
  showLocalTimes();
  const countdown = document.querySelector("time[data-style=left]");
  if (countdown && new Date(countdown.dateTime) <= Date.now()) refresh().catch(() => {});
}

async function fetchPage(options) {
  const answer = await fetch(location.href, { cache: "no-store", ...options });
  return new DOMParser().parseFromString(await answer.text(), "text/html");
}

/** Bring the attempts, the entries and the board up to date, but keep the focus and open notes. */
function show(fresh) {
  const focused = document.activeElement;
  for (const note of document.querySelectorAll("details[id][open]")) {
    fresh.getElementById(note.id)?.replaceWith(note);
  }
  for (const part of fresh.querySelectorAll("[data-refresh]")) {
    document.getElementById(part.id)?.replaceWith(part);
  }
  (document.getElementById(focused.id) ?? focused).focus({ preventScroll: true });
  showLocalTimes();
}

const refresh = async () => show(await fetchPage());

/** Save each tick at once. Ticks are sent one after another, so the last one decides. */
function enablePicks(output) {
  let queue = Promise.resolve();
  let hiding;

  function say(className, message) {
    Object.assign(output, { className: `${className} toast`, textContent: message, hidden: false });
    clearTimeout(hiding);
    if (!output.matches(".bad")) hiding = setTimeout(() => (output.hidden = true), 4000);
  }

  document.addEventListener("change", ({ target: box }) => {
    if (box.name !== "picked") return;
    const body = new URLSearchParams(new FormData(box.form));
    // Ticking again after unticking is a new request, and saving a tick twice does no harm.
    body.delete("form_id");
    const turn = (queue = queue.then(async () => {
      const fresh = await fetchPage({ method: "POST", body }).catch(() => null);
      const verdict = fresh?.querySelector("main > .alert");
      if (verdict) {
        say(verdict.className, verdict.textContent);
        if (turn === queue) show(fresh);
      } else {
        box.checked = box.defaultChecked;
        say("alert bad", output.dataset.failure);
      }
    }));
  });
  // Back shows the page as it first was, so it must ask for the picks that were saved since.
  addEventListener("pageshow", (event) => {
    if (event.persisted || performance.getEntriesByType("navigation")[0]?.type === "back_forward") refresh();
  });
}

function enableUpload(form) {
  const [drop, progress, output, button] = [".drop", "progress", "output", "button"].map((part) =>
    form.querySelector(part),
  );
  const label = drop.querySelector("b");
  const invitation = label.textContent;
  const input = form.elements.file;

  function say(tone, headline, ...lines) {
    const bold = Object.assign(document.createElement("b"), { textContent: headline });
    output.replaceChildren(bold, lines.join("\n"));
    Object.assign(output, { className: `alert ${tone}`, hidden: false });
  }

  function showVerdict(status, answer) {
    if (status === 0) {
      return say("bad", text(form, "broken"), text(form, "sendAgain"));
    }
    // A browser cannot read a chosen file again once it is fixed and saved.
    input.value = "";
    label.textContent = invitation;
    if (status >= 300) {
      // A teammate may have used the last attempt, or the deadline may have passed.
      if (status === 403 || status === 429) refresh();
      return say("bad", text(form, "refused"), answer?.detail ?? text(form, "noReason", { status }));
    }
    const board = answer.sandbox ? "private" : "public";
    const score = answer[`${board}_score`].toFixed(form.dataset.decimals);
    const repeat = status === 200 ? [text(form, "repeat", answer)] : [];
    const lines = [...repeat, ...answer.notices];
    if (answer.void) lines.unshift(text(form, "whyVoid"));
    const headline = text(form, answer.sandbox ? "sandboxScore" : "publicScore", { score });
    say(lines.length ? "warn" : "good", answer.void ? text(form, "void", answer) : headline, ...lines);
    form.reset();
    refresh();
  }

  function send() {
    if (input.files[0].size > form.dataset.megabytes * 1e6) {
      return say("bad", text(form, "refused"), text(form, "tooLarge"));
    }
    const request = new XMLHttpRequest();
    request.open("POST", form.action);
    request.setRequestHeader("X-CSRF-Token", form.dataset.csrf);
    request.responseType = "json";
    request.upload.onprogress = (event) => (progress.value = event.loaded / event.total);
    request.upload.onload = () => progress.removeAttribute("value");
    request.onloadend = () => {
      progress.hidden = true;
      button.disabled = false;
      showVerdict(request.status, request.response);
    };
    Object.assign(progress, { value: 0, hidden: false });
    output.hidden = button.disabled = true;
    request.send(new FormData(form));
  }

  const showChoice = () => (label.textContent = input.files[0]?.name ?? invitation);
  input.addEventListener("change", showChoice);
  drop.addEventListener("dragover", (event) => {
    event.preventDefault();
    drop.classList.add("over");
  });
  drop.addEventListener("dragleave", () => drop.classList.remove("over"));
  drop.addEventListener("drop", (event) => {
    event.preventDefault();
    drop.classList.remove("over");
    input.files = event.dataTransfer.files;
    showChoice();
  });
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    send();
  });
}

/** Browsers have no clipboard API on plain HTTP, where the older command still works. */
function enableCopy(button) {
  const label = button.textContent;
  button.hidden = false;
  button.addEventListener("click", () => {
    getSelection().selectAllChildren(button.previousElementSibling);
    if (document.execCommand("copy")) button.textContent = button.dataset.copied;
    setTimeout(() => (button.textContent = label), 2000);
  });
}

showLocalTimes();
document.querySelectorAll("[data-copied]").forEach(enableCopy);
setInterval(tick, 20000);
document.querySelectorAll("#upload").forEach(enableUpload);
document.querySelectorAll("#pick-status").forEach(enablePicks);
document.addEventListener("click", (event) => {
  const button = event.target.closest("button");
  if (!button) return;
  // The second click of a double click may land on the next page, where it would be a new request.
  if (event.detail > 1 || (button.dataset.confirm && !confirm(button.dataset.confirm))) event.preventDefault();
});
// Reloading after a form was sent asks for the page, and does not send the form again.
history.replaceState(null, "", location.href.replace(/\/admin\/upload$/, "/admin"));
