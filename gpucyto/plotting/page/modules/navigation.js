// Which page and which panel are shown. The address holds both, as in #tree/tests, so that Back works.

import { byId } from "dom";
import { run } from "run";
import { change } from "view";

const buttonsOf = (id) => [...byId(id).querySelectorAll("[data-shows]")];
let panel = run.comparisons.length ? "tests" : "groups";

function show(id, shown) {
  for (const button of buttonsOf(id)) {
    button.setAttribute("aria-current", button.dataset.shows === shown);
    byId(button.dataset.shows).hidden = button.dataset.shows !== shown;
  }
}

export function followAddress() {
  const [page, named] = location.hash.split("/");
  if (buttonsOf("panels").some((button) => button.dataset.shows === named)) panel = named;
  if (page === "#tree") history.replaceState(null, "", `#tree/${panel}`);
  show("pages", page === "#tree" ? "explorer" : "overview");
  show("panels", panel);
  change();
}

function goTo(address) {
  if (address !== location.hash) history.pushState(null, "", address);
  followAddress();
}

export const showPanel = (name) => goTo(`#tree/${name}`);

for (const button of buttonsOf("pages")) {
  button.onclick = () => (button.dataset.shows === "overview" ? goTo("#study") : showPanel(panel));
}
for (const button of buttonsOf("panels")) button.onclick = () => showPanel(button.dataset.shows);
window.addEventListener("popstate", followAddress);
