// Pan and zoom for the lineage graph. The view is kept in the address, so it survives a refresh and can be shared.
const LEAST_SCALE = 0.72;
const MOST_SCALE = 1.1;
const KEYS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

export function enhanceGraph(root) {
  const svg = root.querySelector("#graph");
  if (!svg) return;
  const whole = svg.getAttribute("viewBox").split(" ").map(Number);
  const size = svg.getBoundingClientRect();
  const fitting = Math.min(size.width / whole[2], size.height / whole[3], MOST_SCALE);
  const fitted = { x: whole[0] + whole[2] / 2, y: whole[1] + whole[3] / 2, scale: fitting };
  let view = savedView() ?? legibleView();
  let dragged = 0;
  let saving;

  function savedView() {
    const [x, y, scale] = location.hash.replace("#view=", "").split(",").map(Number);
    return scale > 0 && Number.isFinite(x + y + scale) ? { x, y, scale } : null;
  }

  // Where the whole graph would be too small to read, start at the fold just opened, or else at the cause.
  function legibleView() {
    if (fitting >= LEAST_SCALE) return fitted;
    const opened = svg.getElementById(new URLSearchParams(location.search).getAll("open").at(-1)?.split("-")[1]);
    const { e, f } = (opened ?? svg.querySelector(".root g") ?? svg.querySelector(".focus g")).transform.baseVal[0].matrix;
    const within = (wanted, start, length, room) =>
      room >= length ? start + length / 2 : Math.min(Math.max(wanted, start + room / 2), start + length - room / 2);
    const [width, height] = [size.width / LEAST_SCALE, size.height / LEAST_SCALE];
    const y = !opened && svg.querySelector(".root") ? f + height / 2 - 80 : f;
    return { x: within(e, whole[0], whole[2], width), y: within(y, whole[1], whole[3], height), scale: LEAST_SCALE };
  }

  function draw() {
    const [width, height] = [size.width / view.scale, size.height / view.scale];
    svg.setAttribute("viewBox", `${view.x - width / 2} ${view.y - height / 2} ${width} ${height}`);
  }

  function move(changes) {
    view = { ...view, ...changes };
    draw();
    clearTimeout(saving);
    saving = setTimeout(() => history.replaceState(null, "", `#view=${view.x.toFixed()},${view.y.toFixed()},${view.scale.toFixed(3)}`), 150);
  }

  const pan = (right, down) => move({ x: view.x + right / view.scale, y: view.y + down / view.scale });
  const zoom = (factor) => move({ scale: Math.min(Math.max(view.scale / factor, 0.05), 4) });

  for (const button of root.querySelectorAll("[data-zoom]")) {
    button.onclick = () => (button.dataset.zoom === "fit" ? move(fitted) : zoom(Number(button.dataset.zoom)));
  }
  svg.onpointerdown = () => (dragged = 0);
  svg.onpointermove = (event) => {
    if (!event.buttons) return;
    dragged += Math.abs(event.movementX) + Math.abs(event.movementY);
    pan(-event.movementX, -event.movementY);
  };
  svg.ondragstart = (event) => event.preventDefault();
  svg.onclick = (event) => {
    if (event.detail && dragged > 5) event.preventDefault();
  };
  svg.onwheel = (event) => {
    if (!event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    zoom(Math.exp(Math.max(-50, Math.min(event.deltaY, 50)) / 200));
  };
  // The browser cannot scroll to a node that Tab reaches outside the view.
  svg.addEventListener("keyup", ({ key, target }) => {
    if (key !== "Tab" || target === svg) return;
    const [node, frame] = [target.getBoundingClientRect(), svg.getBoundingClientRect()];
    if (node.left >= frame.left && node.right <= frame.right && node.top >= frame.top && node.bottom <= frame.bottom) return;
    const { e, f } = target.querySelector("g").transform.baseVal[0].matrix;
    move({ x: e, y: f });
    target.scrollIntoView({ block: "nearest" });
  });
  svg.onkeydown = (event) => {
    if (event.key in KEYS) pan(...KEYS[event.key].map((way) => way * 60));
    else if ("+=-".includes(event.key) && !event.ctrlKey && !event.metaKey) zoom(event.key === "-" ? 1.33 : 0.75);
    else return;
    event.preventDefault();
  };
  draw();
}
