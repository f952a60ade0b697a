"use strict";
// In a section with data-keys, a key presses the button that has it as its data-key. The section must have the focus
// and be in view, so that typing elsewhere answers nothing.
for (const section of document.querySelectorAll("[data-keys]")) {
  section.focus({ preventScroll: true });
  section.addEventListener("keydown", (event) => {
    const { top, bottom } = section.getBoundingClientRect();
    const key = event.key.toLowerCase();
    const button = [...section.querySelectorAll("[data-key]")].find((each) => each.dataset.key === key);
    const plain = !(event.ctrlKey || event.metaKey || event.altKey || event.repeat);
    if (button && plain && bottom > 0 && top < innerHeight) {
      event.preventDefault();
      button.click();
    }
  });
}

// The second click of a double click would answer the next pair, unseen.
document.addEventListener(
  "click",
  (event) => {
    if (event.detail > 1 && event.target.closest("button:not([data-repeats])")) {
      event.preventDefault();
      event.stopPropagation();
    }
  },
  true,
);
