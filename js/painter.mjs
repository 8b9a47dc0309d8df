// Draws the server's small version of a cache with WebGL2, off screen.
import { column, eye, length } from "./vectors.mjs";

const VERTEX = `#version 300 es
layout(location = 0) in vec3 point;
layout(location = 1) in vec4 colour;
uniform mat3 axes;
uniform vec3 eye;
uniform vec4 lens;
uniform float near, bias;
out vec3 tint;
void main() {
  vec3 p = (point - eye) * axes;
  p *= 1.0 + bias / max(length(p), near);
  gl_Position = vec4(lens.xy * p.xy + lens.zw * p.z, p.z - 2.0 * near, p.z);
  gl_PointSize = 2.0;
  tint = colour.rgb;
}`;
const FRAGMENT = `#version 300 es
precision mediump float;
in vec3 tint;
out vec4 pixel;
void main() { pixel = vec4(tint, 1.0); }`;

export const LEVELS = 4;

export class Painter {
  constructor(scene, content) {
    const { vertices } = (this.scene = scene);
    this.points = new Float32Array(content, 0, 3 * vertices);
    this.canvas = document.createElement("canvas");
    const gl = (this.gl = this.canvas.getContext("webgl2", { antialias: false }));
    if (!gl) throw new Error("This browser has no WebGL2.");
    const program = gl.createProgram();
    for (const [kind, source] of [[gl.VERTEX_SHADER, VERTEX], [gl.FRAGMENT_SHADER, FRAGMENT]]) {
      const shader = gl.createShader(kind);
      gl.shaderSource(shader, source);
      gl.compileShader(shader);
      gl.attachShader(program, shader);
    }
    gl.linkProgram(program);
    gl.useProgram(program);
    const names = ["axes", "eye", "lens", "near", "bias"];
    this.at = Object.fromEntries(names.map((name) => [name, gl.getUniformLocation(program, name)]));
    for (const [target, bytes] of [
      [gl.ARRAY_BUFFER, new Uint8Array(content, 0, 16 * vertices)],
      [gl.ELEMENT_ARRAY_BUFFER, new Uint8Array(content, 16 * vertices)],
    ]) {
      gl.bindBuffer(target, gl.createBuffer());
      gl.bufferData(target, bytes, gl.STATIC_DRAW);
    }
    gl.vertexAttribPointer(0, 3, gl.FLOAT, false, 0, 0);
    gl.vertexAttribPointer(1, 4, gl.UNSIGNED_BYTE, true, 0, 12 * vertices);
    [0, 1].forEach((index) => gl.enableVertexAttribArray(index));
    gl.enable(gl.DEPTH_TEST);
    gl.uniform1f(this.at.near, 0.01 * length(scene.rig.pivot));
  }

  /** Draws a camera whose lens is for `size`, at `pixels`, into a 2D context's `box`. */
  blit(context, box, camera, size, pixels, level, cloud = false) {
    this.#draw(camera, size, pixels, level, cloud);
    context.drawImage(this.canvas, 0, this.canvas.height - pixels[1], ...pixels, ...box);
  }

  /** Whether each pixel is covered, from the bottom row up. */
  covered(camera, size, pixels, level) {
    const [{ gl }, bytes] = [this, new Uint8Array(4 * pixels[0] * pixels[1])];
    this.#draw(camera, size, pixels, level, false);
    gl.readPixels(0, 0, ...pixels, gl.RGBA, gl.UNSIGNED_BYTE, bytes);
    return bytes.filter((_, index) => index % 4 === 3).map((alpha) => alpha > 0);
  }

  release() {
    this.gl.getExtension("WEBGL_lose_context")?.loseContext();
  }

  #draw(camera, [width, height], pixels, level, cloud) {
    const { gl, at, canvas } = this;
    const [fx, fy, cx, cy] = camera.lens;
    if (canvas.width < pixels[0]) canvas.width = pixels[0];
    if (canvas.height < pixels[1]) canvas.height = pixels[1];
    gl.viewport(0, 0, ...pixels);
    gl.clear(gl.COLOR_BUFFER_BIT | gl.DEPTH_BUFFER_BIT);
    gl.uniformMatrix3fv(at.axes, false, [0, 1, 2].flatMap((n) => column(camera, n)));
    gl.uniform3fv(at.eye, eye(camera));
    gl.uniform4f(at.lens, (2 * fx) / width, (-2 * fy) / height, (2 * cx) / width - 1, 1 - (2 * cy) / height);
    for (const { kind, first, count, levels } of this.scene.parts) {
      const mesh = kind === "mesh"; // it has two sides, and gives way to the photo that lies on it
      gl.uniform1f(at.bias, mesh ? this.scene.bias : 0);
      gl[mesh ? "disable" : "enable"](gl.CULL_FACE);
      if (cloud && !mesh) gl.drawArrays(gl.POINTS, first, count);
      else gl.drawElements(gl.TRIANGLES, levels[level][1], gl.UNSIGNED_INT, 4 * levels[level][0]);
    }
  }
}
