// The parts of D3 that the report uses. `npm run build` makes vendor/d3.js from them.
export { drag, dsvFormat, scaleLinear, select, zoom, zoomIdentity, zoomTransform } from "d3";
