"use strict";

// Any other button on the page would discard what was typed into the settings, so ask first.
const settings = document.querySelector("form.settings");
let unsaved = false;
settings.addEventListener("input", () => (unsaved = true));
settings.addEventListener("submit", () => (unsaved = false));
addEventListener("beforeunload", (event) => {
  if (unsaved) event.preventDefault();
});
