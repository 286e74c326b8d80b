// Gets the page ready to print.

// On paper the style sheet turns dark pictures light. The images in them are laid over that as they are.
function keepImages(cover) {
  const picture = cover.previousElementSibling;
  cover.width = picture.videoWidth ?? picture.naturalWidth;
  cover.height = picture.videoHeight ?? picture.naturalHeight;
  for (const area of JSON.parse(cover.dataset.areas)) {
    cover.getContext("2d").drawImage(picture, ...area, ...area);
  }
}

window.onbeforeprint = () => {
  document.querySelectorAll("details").forEach((details) => (details.open = true));
  document.querySelectorAll("canvas[data-areas]").forEach(keepImages);
};
