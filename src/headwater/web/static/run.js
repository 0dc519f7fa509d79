// A large graph opens at the step that failed, or else at the one whose log is shown.

const frame = document.querySelector(".flow");
const box = frame?.querySelector(".is-failed") ?? frame?.querySelector("[aria-current]");
if (box) {
  const [outer, inner] = [frame, box].map((each) => each.getBoundingClientRect());
  frame.scrollLeft = inner.x - outer.x - (outer.width - inner.width) / 2;
  frame.scrollTop = inner.y - outer.y - (outer.height - inner.height) / 2;
}
