"use strict";
// A page sends one form. Until the next page is there, a further key would answer the same pair again.
let sent = false;
document.addEventListener("submit", (event) => {
  if (sent) event.preventDefault();
  sent = true;
});
addEventListener("pageshow", () => (sent = false));

const slider = document.getElementById("slider");
if (slider) {
  slider.oninput = () => (slider.form.elements.cut.value = slider.value);
  slider.onchange = () => slider.form.requestSubmit();
}

// While the job runs, its progress is fetched every second.
const progress = document.getElementById("progress");
async function follow() {
  const reply = await fetch(progress.dataset.url);
  progress.innerHTML = await reply.text();
  if (progress.querySelector("progress")) setTimeout(follow, 1000);
  else location.reload();
}
if (progress?.querySelector("progress")) setTimeout(follow, 1000);
