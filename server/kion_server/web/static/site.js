"use strict";

function timeLeft(instant) {
  const minutes = Math.floor((instant - Date.now()) / 60000);
  if (minutes < 0) return "passed";
  const hours = Math.floor(minutes / 60);
  if (hours >= 24) return `in ${Math.floor(hours / 24)} d ${hours % 24} h`;
  return hours ? `in ${hours} h ${minutes % 60} min` : `in ${minutes || "under 1"} min`;
}

function showLocalTimes() {
  const short = { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit" };
  const plain = new Intl.DateTimeFormat(undefined, short);
  const zoned = new Intl.DateTimeFormat(undefined, { ...short, year: "numeric", timeZoneName: "short" });
  for (const time of document.querySelectorAll("time")) {
    const instant = new Date(time.dateTime);
    const { style } = time.dataset;
    time.textContent = (style === "short" ? plain : zoned).format(instant);
    if (style === "left") time.textContent += ` (${timeLeft(instant)})`;
  }
}

/** Bring the attempts, the entries and the board up to date without losing the verdict. */
async function refresh() {
  const html = await (await fetch(location.href)).text();
  const fresh = new DOMParser().parseFromString(html, "text/html");
  for (const part of fresh.querySelectorAll("[data-refresh]")) {
    document.getElementById(part.id)?.replaceWith(part);
  }
  showLocalTimes();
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
      return say("bad", "The connection broke", "Upload the file again: a repeat costs nothing.");
    }
    // A browser cannot read a chosen file again once it is fixed and saved.
    input.value = "";
    label.textContent = invitation;
    if (status >= 300) {
      return say("bad", "Not accepted", answer?.detail ?? `The server answered ${status}. Trying again is safe.`);
    }
    const board = answer.sandbox ? "private" : "public";
    const score = answer[`${board}_score`].toFixed(form.dataset[board]);
    const repeat = status === 200 ? [`Your team sent this before, as #${answer.id}. No attempt was used.`] : [];
    const lines = [...repeat, ...answer.notices];
    say(lines.length ? "warn" : "good", `${answer.sandbox ? "Sandbox" : "Public"} score ${score}`, ...lines);
    form.reset();
    refresh();
  }

  function send() {
    if (input.files[0].size > form.dataset.megabytes * 1e6) {
      return say("bad", "Too large", `An upload may have ${form.dataset.megabytes} MB. Compress it with gzip or zip.`);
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

showLocalTimes();
setInterval(showLocalTimes, 20000);
document.querySelectorAll("#upload").forEach(enableUpload);
for (const button of document.querySelectorAll("[data-confirm]")) {
  button.addEventListener("click", (event) => confirm(button.dataset.confirm) || event.preventDefault());
}
// Reloading after a form was sent asks for the page, and does not send the form again.
history.replaceState(null, "", location.href.replace(/\/admin\/upload$/, "/admin"));
