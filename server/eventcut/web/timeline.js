// Drawing the score curves, the boundaries and the playhead.

const AXIS_HEIGHT = 20;
const TICK_SECONDS = [0.2, 0.5, 1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200];

export const trackOf = (boundary) => (boundary.kind === "event" ? "events" : "shots");

export function clock(seconds, decimals = 2) {
  const rounded = Number(seconds.toFixed(decimals));
  const [hours, minutes] = [Math.floor(rounded / 3600), Math.floor(rounded / 60) % 60];
  const rest = (rounded % 60).toFixed(decimals).padStart(decimals ? decimals + 3 : 2, "0");
  return hours ? `${hours}:${String(minutes).padStart(2, "0")}:${rest}` : `${minutes}:${rest}`;
}

export function draw(canvas, view, thresholds, now) {
  const { clientWidth: width, clientHeight: height } = canvas;
  canvas.width = width * devicePixelRatio;
  canvas.height = height * devicePixelRatio;
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = "11px system-ui, sans-serif";
  const style = getComputedStyle(canvas);
  const use = (name, alpha = 1) => {
    pen.fillStyle = style.getPropertyValue(`--${name}`);
    pen.globalAlpha = alpha;
  };
  const x = (time) => (time / view.video.duration) * width;
  const laneHeight = (height - AXIS_HEIGHT) / 2;

  ["shots", "events"].forEach((track, lane) => {
    const floor = (lane + 1) * laneHeight;
    const y = (score) => floor - score * (laneHeight - 12);
    // The highest score in each column of pixels, so that no spike is lost in a long video.
    const columns = new Map();
    const { times, values } = view.scores[track];
    times.forEach((time, i) => {
      const column = Math.round(x(time));
      columns.set(column, Math.max(values[i], columns.get(column) ?? 0));
    });
    use("muted", 0.3);
    pen.beginPath();
    pen.moveTo(x(times[0]), floor);
    columns.forEach((score, column) => pen.lineTo(column, y(score)));
    pen.lineTo(x(times.at(-1)), floor);
    pen.fill();
    pen.fillRect(0, floor, width, 1);
    use("accent", 0.6);
    for (let dash = 0; dash < width; dash += 8) pen.fillRect(dash, y(thresholds[track]), 4, 1);

    for (const boundary of view.boundaries.filter((b) => trackOf(b) === track)) {
      const { kind, span, time, score } = boundary;
      use(kind, 0.2);
      if (span) pen.fillRect(x(span.start), y(1), x(span.end) - x(span.start), floor - y(1));
      use(kind);
      pen.fillRect(x(time) - 1, y(score), 2, floor - y(score));
      pen.beginPath();
      pen.arc(x(time), y(score), 3.5, 0, 2 * Math.PI);
      pen.fill();
    }
    use("muted");
    pen.fillText(track, 6, floor - laneHeight + 15);
  });

  const step = TICK_SECONDS.find((seconds) => x(seconds) >= 64) ?? view.video.duration;
  for (let time = step; x(time) < width - 36; time += step) {
    pen.fillRect(x(time), height - AXIS_HEIGHT, 1, 5);
    pen.fillText(clock(time, step < 1 ? 1 : 0), x(time) + 4, height - 6);
  }
  use("ink");
  pen.fillRect(x(now) - 1, 0, 2, height);
}
