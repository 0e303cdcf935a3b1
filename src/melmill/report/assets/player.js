// The sound of one clip, which plays whole or in part. Times are seconds into the sound.

// `show(time)` is called whenever the place changes.
function player(url, show) {
  const audio = h("audio", { src: url, controls: true, preload: "metadata" });
  let [stop, timer] = [null, null];

  function follow() {
    show(audio.currentTime);
    if (!audio.paused) requestAnimationFrame(follow);
  }

  // A phone lasts only a few frames of the screen, so its end has a timer of its own.
  function stopInTime() {
    clearTimeout(timer);
    if (stop === null || audio.paused) return;
    const left = stop - audio.currentTime;
    if (left > 0) timer = setTimeout(stopInTime, 1000 * left);
    else audio.pause();
  }

  audio.onplay = () => {
    for (const other of document.querySelectorAll("audio")) if (other !== audio) other.pause();
    follow();
  };
  audio.onpause = () => {
    if (audio.paused) stop = null;
  };
  audio.onseeked = () => audio.paused && follow();
  return {
    element: audio,
    play(from, to = null) {
      stop = to;
      audio.currentTime = Math.max(from, 0);
      audio.play().catch(() => {}); // a pause that comes first rejects the promise
      stopInTime();
    },
  };
}
