"use strict";

const all = (root, selector) => [...root.querySelectorAll(selector)];

function showKernel() {
  const kernels = all(document, ".kernel");
  const chosen = kernels.find((kernel) => `#${kernel.id}` === location.hash) ?? kernels[0];
  for (const kernel of kernels) kernel.hidden = kernel !== chosen;
  for (const tab of all(document, "nav a")) tab.classList.toggle("on", tab.hash === `#${chosen.id}`);
}

// Scrolls a pane, and not the page, to the selected line that matters most.
function reveal(pane, clicked = null) {
  const code = pane.querySelector(".code:not([hidden])");
  const lines = all(code, ".selected");
  const count = pane.querySelector(".count");
  if (count) count.textContent = `${lines.length} from the selected line`;
  const first = code.querySelector(".selected.notable") ?? lines[0];
  if (first && !code.contains(clicked)) code.scrollTop = first.offsetTop - code.clientHeight / 3;
}

function select(kernel, element) {
  for (const other of all(kernel, "[data-place]"))
    other.classList.toggle("selected", other.dataset.place === element.dataset.place);
  for (const pane of all(kernel, ".pane")) reveal(pane, element);
  if (!element.closest(".linked")) kernel.querySelector(".linked").scrollIntoView({ block: "nearest" });
}

function setUpTabs(pane) {
  const buttons = all(pane, "header button");
  const show = (chosen) => {
    all(pane, ".listing").forEach((listing, index) => {
      listing.hidden = index !== chosen;
      buttons[index].classList.toggle("on", index === chosen);
    });
  };
  buttons.forEach((button, index) =>
    button.addEventListener("click", () => {
      show(index);
      if (pane.querySelector(".selected")) reveal(pane);
    }),
  );
  show(0);
}

for (const kernel of all(document, ".kernel")) {
  const follow = (event) => {
    const element = event.target.closest("[data-place]");
    if (element) select(kernel, element);
  };
  kernel.addEventListener("click", follow);
  kernel.addEventListener("keydown", (event) => event.key === "Enter" && follow(event));
  all(kernel, ".pane").forEach(setUpTabs);
}
addEventListener("hashchange", showKernel);
showKernel();
