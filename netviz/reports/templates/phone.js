// On a phone, a wide picture is shown as its pieces, one under another. The style sheet decides when.
const phone = matchMedia("screen and (max-width: 560px)");

function copyPieces(picture) {
  if (!phone.matches) return;
  for (const piece of picture.parentElement.querySelectorAll("[data-piece]")) {
    const [left, top] = JSON.parse(piece.dataset.piece);
    piece.getContext("2d").drawImage(picture, -left, -top);
  }
}

function copyEachFrame() {
  copyPieces(video);
  video.requestVideoFrameCallback(copyEachFrame);
}

const copyAll = () => document.querySelectorAll("video, .stage > img").forEach(copyPieces);
const writeWords = () => film.querySelector(".words")?.replaceChildren(words.written[frame]);

for (const pieces of document.querySelectorAll(".pieces")) pieces.parentElement.classList.add("in-pieces");
phone.onchange = window.onload = copyAll;
video.addEventListener("seeked", () => copyPieces(video)); // out of sight, a frame may go unannounced
film.addEventListener("frame", writeWords);
writeWords();
copyEachFrame();
