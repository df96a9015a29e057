// Paper gets the study and the tree together, so the tree is drawn even if it has not been looked at.

import { byId } from "dom";
import { followAddress } from "navigation";
import { change } from "view";

window.addEventListener("beforeprint", () => {
  const [study, explorer] = [byId("overview"), byId("explorer")];
  study.hidden = true; // the tree is drawn at the size that it has when alone
  explorer.hidden = false;
  change();
  document.body.classList.add("printing"); // which holds the tree as it is
  study.hidden = false;
  change();
});

window.addEventListener("afterprint", () => {
  document.body.classList.remove("printing");
  followAddress();
});
