// Sends the camera's frames, and drops those that come while the server is busy.

const LONGEST_SIDE = 640;
const HEADER_BYTES = 16;
const MOST_UNANSWERED = 2; // one being read and one waiting, so that the server never idles

export class Camera {
  #video;
  #socket;
  #pen = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
  #unanswered = [];
  #request = 0;

  constructor(video, socket) {
    this.#video = video;
    this.#socket = socket;
  }

  get isOn() {
    return Boolean(this.#video.srcObject);
  }

  get size() {
    return [this.#pen.canvas.width, this.#pen.canvas.height];
  }

  async start() {
    const video = { width: 640, height: 480, frameRate: { ideal: 30, max: 30 } };
    const stream = await navigator.mediaDevices.getUserMedia({ video });
    this.stop();
    this.#video.srcObject = stream;
    await this.#video.play();
    this.#watch();
  }

  stop() {
    this.#video.cancelVideoFrameCallback(this.#request);
    for (const track of this.#video.srcObject?.getTracks() ?? []) track.stop();
    this.#video.srcObject = null;
  }

  // Call for each reply. Returns the milliseconds since its frame was captured.
  answered() {
    return performance.now() - this.#unanswered.shift();
  }

  #watch() {
    this.#request = this.#video.requestVideoFrameCallback((now, { captureTime }) => {
      if (this.#unanswered.length < MOST_UNANSWERED) this.#send(captureTime ?? now);
      this.#watch();
    });
  }

  #send(time) {
    const { videoWidth, videoHeight } = this.#video;
    const scale = Math.min(1, LONGEST_SIDE / Math.max(videoWidth, videoHeight));
    const [width, height] = [videoWidth, videoHeight].map((side) => Math.round(side * scale));
    if (`${this.size}` !== `${[width, height]}`) Object.assign(this.#pen.canvas, { width, height });
    this.#pen.drawImage(this.#video, 0, 0, width, height);

    const message = new Uint8Array(HEADER_BYTES + 4 * width * height);
    const header = new DataView(message.buffer);
    header.setFloat64(0, time / 1000, true);
    header.setUint32(8, width, true);
    header.setUint32(12, height, true);
    message.set(this.#pen.getImageData(0, 0, width, height).data, HEADER_BYTES);
    this.#unanswered.push(time);
    this.#socket.send(message);
  }
}
