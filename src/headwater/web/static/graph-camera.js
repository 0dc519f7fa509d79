// Which part of the graph is on the screen, and how large.

const LEAST_SCALE = 0.3;
const MOST_SCALE = 2;
// Only a person's own zoom goes below this. A graph that needs more room is panned.
const READABLE_SCALE = 0.88;
const MARGIN_PX = 16;
const HANDLE_PX = 30; // what sticks out beside a box

const camera = { x: 0, y: 0, scale: 1 };

const byId = (id) => document.getElementById(id);
const screen = () => byId("canvas").getBoundingClientRect();

function sceneSize() {
  const { width, height } = byId("scene").dataset;
  return [width * camera.scale, height * camera.scale];
}

export function move(dx, dy) {
  const box = screen();
  const [width, height] = sceneSize();
  // Some of the graph always stays in sight.
  const kept = (at, size, room) => Math.min(Math.max(at, Math.min(80, size) - size), room - 80);
  camera.x = kept(camera.x + dx, width, box.width);
  camera.y = kept(camera.y + dy, height, box.height);
  const { x, y, scale } = camera;
  byId("scene").style.transform = `translate(${x}px, ${y}px) scale(${scale})`;
  const part = (at, size, room) => (Math.min(at + size, room) - Math.max(at, 0)) / size;
  byId("minimap").toggleAttribute("data-ui-needed", part(x, width, box.width) * part(y, height, box.height) < 0.85);
  const seen = { x: -x, y: -y, width: box.width, height: box.height };
  for (const [name, px] of Object.entries(seen)) byId("window").setAttribute(name, px / scale);
}

export function zoom(factor, clientX, clientY) {
  const box = screen();
  const x = clientX === undefined ? box.width / 2 : clientX - box.left;
  const y = clientY === undefined ? box.height / 2 : clientY - box.top;
  const ratio = Math.min(MOST_SCALE, Math.max(LEAST_SCALE, camera.scale * factor)) / camera.scale;
  camera.scale *= ratio;
  move((x - camera.x) * (1 - ratio), (y - camera.y) * (1 - ratio));
}

export function fit() {
  const box = screen();
  const { width, height } = byId("scene").dataset;
  const margin = MARGIN_PX + (document.querySelector(".handle") ? HANDLE_PX / 2 : 0);
  const whole = Math.min((box.width - 2 * margin) / width, (box.height - 2 * MARGIN_PX) / height);
  camera.scale = Math.min(1, Math.max(READABLE_SCALE, whole));
  camera.x = Math.max(margin, (box.width - width * camera.scale) / 2);
  camera.y = Math.max(MARGIN_PX, (box.height - height * camera.scale) / 2);
  move(0, 0);
}

/** Pan no further than it takes to show some elements. Of too much, the top left is shown. */
export function reveal(...elements) {
  const places = elements.filter(Boolean).map((each) => each.getBoundingClientRect());
  if (!places.length) return;
  const box = screen();
  const shift = (low, high) => {
    const under = box[low] + MARGIN_PX - Math.min(...places.map((each) => each[low]));
    const over = box[high] - MARGIN_PX - Math.max(...places.map((each) => each[high]));
    return Math.max(under, Math.min(over, 0));
  };
  move(shift("left", "right"), shift("top", "bottom"));
}

/** Put an element in the middle, as far as that leaves no side of the screen empty. */
export function centre(element) {
  const [box, at] = [screen(), element.getBoundingClientRect()];
  const [width, height] = sceneSize();
  const shift = (low, high, now, size) => {
    const spare = box[high] - box[low] - size - HANDLE_PX;
    const wish = now + (box[low] + box[high] - at[low] - at[high]) / 2;
    return spare > 0 ? 0 : Math.min(Math.max(wish, spare), HANDLE_PX) - now;
  };
  move(shift("left", "right", camera.x, width), shift("top", "bottom", camera.y, height));
}

export function centreOnMinimap({ clientX, clientY }) {
  const point = new DOMPoint(clientX, clientY).matrixTransform(byId("minimap").getScreenCTM().inverse());
  const { x, y, scale } = camera;
  move(screen().width / 2 - point.x * scale - x, screen().height / 2 - point.y * scale - y);
}
