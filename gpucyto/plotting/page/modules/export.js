// Saving the tree as it is shown, with its title, colour bar and names.

import { byId, download, set } from "dom";
import { tree } from "tree";

const PNG_SCALE = 3; // pixels for each one on the screen

function svgText() {
  const [width, height] = [tree.clientWidth, tree.clientHeight];
  const copy = set(tree.cloneNode(true), { width, height, viewBox: `0 0 ${width} ${height}` });
  for (const name of ["tabindex", "role", "aria-describedby", "style"]) copy.removeAttribute(name);
  for (const circle of copy.querySelectorAll(".selected"))
    set(circle, { stroke: "#333" }).removeAttribute("stroke-width");
  return new XMLSerializer().serializeToString(copy);
}

const fileName = (suffix) =>
  `${byId("title")
    .textContent.replace(/[^\p{L}\p{N}+-]+/gu, "_")
    .slice(0, 80)}.${suffix}`;

byId("export-svg").onclick = () => download(fileName("svg"), new Blob([svgText()], { type: "image/svg+xml" }));

byId("export-png").onclick = async () => {
  const image = Object.assign(new Image(), { src: `data:image/svg+xml,${encodeURIComponent(svgText())}` });
  await image.decode();
  const size = { width: PNG_SCALE * image.width, height: PNG_SCALE * image.height };
  const canvas = Object.assign(document.createElement("canvas"), size);
  canvas.getContext("2d").drawImage(image, 0, 0, size.width, size.height);
  canvas.toBlob((blob) => download(fileName("png"), blob));
};
