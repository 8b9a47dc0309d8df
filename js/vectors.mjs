// Vectors, and cameras as the server sends them: `pose` is camera-to-world (3 x 4, by rows) in
// OpenCV's axes, and `lens` is fx, fy, cx, cy.

export const dot = (a, b) => a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
export const plus = (a, b, times = 1) => a.map((value, n) => value + times * b[n]);
export const length = (a) => Math.hypot(...a);
export const unit = (a) => a.map((value) => value / length(a));
export const cross = (a, b) => [1, 2, 0].map((i) => a[i] * b[(i + 1) % 3] - a[(i + 1) % 3] * b[i]);

export const column = ({ pose }, n) => [pose[n], pose[4 + n], pose[8 + n]];
export const eye = (camera) => column(camera, 3);

/** The pixel and the depth of a point. */
export function project(camera, point) {
  const offset = plus(point, eye(camera), -1);
  const [x, y, z] = [0, 1, 2].map((n) => dot(offset, column(camera, n)));
  const [fx, fy, cx, cy] = camera.lens;
  return [(fx * x) / z + cx, (fy * y) / z + cy, z];
}

/** The ray through a pixel, one unit deep. */
export function ray(camera, [x, y]) {
  const [fx, fy, cx, cy] = camera.lens;
  const across = plus(column(camera, 2), column(camera, 0), (x - cx) / fx);
  return plus(across, column(camera, 1), (y - cy) / fy);
}

export function lookAt(from, to, up, lens) {
  const ahead = unit(plus(to, from, -1));
  const right = unit(cross(ahead, up));
  const columns = [right, cross(ahead, right), ahead, from];
  return { pose: [0, 1, 2].flatMap((row) => columns.map((each) => each[row])), lens };
}
