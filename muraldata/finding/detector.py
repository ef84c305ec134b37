"""`DamageDetector` and `find_damage`: from a few dabs to a proposal for all the damage."""

import numpy as np

from muraldata.base.errors import MuralError, SettingError
from muraldata.base.parallel import parallel_map
from muraldata.finding.classifier import Classifier
from muraldata.finding.features import View
from muraldata.finding.lessons import Lesson, reject_overlap, take_lesson
from muraldata.finding.voting import VOTE_REACH_PX, decide
from muraldata.imaging.checks import checked_layer, checked_picture, checked_region
from muraldata.imaging.tiles import Box, Tile, extent, overlap, relative, tiles

WINDOW_PX = 544


def _find_in_box(classifier: Classifier, view: View, box: Box, jobs: int | None) -> np.ndarray:
    """The tiles are those of the whole view, so that no pixel's result depends on the box."""
    found = np.empty(extent(box), bool)

    def find_in_tile(tile: Tile) -> None:
        colour = view.colour(tile.window)
        score = classifier.score(colour, view.position(tile.window), view.context(tile.window))
        wanted = overlap(tile.core, box)
        assert wanted is not None
        found[relative(wanted, box)] = decide(score, colour, view.reduction)[relative(wanted, tile.window)]

    needed = [tile for tile in tiles(view.shape, WINDOW_PX, VOTE_REACH_PX) if overlap(tile.core, box)]
    list(parallel_map(find_in_tile, needed, jobs, threads=True))
    return found


class DamageDetector:
    """What has been learnt from dabs on damage and on intact paint, in one picture or in several.

    A new detector knows nothing. `learn` returns another and leaves this one as it is, so an undo is a return to the
    one before, and several threads may share one. The same dabs always give the same result.
    """

    def __init__(self) -> None:
        self._lessons: tuple[Lesson, ...] = ()

    def _missing_dabs(self) -> list[str]:
        missing = []
        if not any(lesson.is_damage.any() for lesson in self._lessons):
            missing.append("some damage")
        if all(lesson.is_damage.all() for lesson in self._lessons):
            missing.append("some intact paint")
        return missing

    def _require_dabs(self) -> None:
        if missing := self._missing_dabs():
            raise MuralError(f"Dab {' and '.join(missing)} first: damage is found from examples of both.")

    @property
    def is_trained(self) -> bool:
        """True if it has seen both damage and intact paint."""
        return not self._missing_dabs()

    def learn(
        self, image: np.ndarray, damaged: np.ndarray, intact: np.ndarray, *, jobs: int | None = None
    ) -> "DamageDetector":
        """A new detector that knows these dabs too. The picture is read only around them.

        Args:
            image: H x W x 3 uint8 RGB.
            damaged: H x W, bool or integers: not 0 where the user dabbed damage.
            intact: The same for intact paint. Either may be empty if this detector is trained already.
            jobs: CPU cores to use. Default: all.

        Raises:
            MuralError: Dabs of the two kinds overlap, or there are none of one kind.
        """
        image = checked_picture("image", image, 3)
        damaged = checked_layer("damaged", damaged, image)
        intact = checked_layer("intact", intact, image)
        lesson = take_lesson(image, damaged, intact, jobs)
        learnt = DamageDetector()
        learnt._lessons = self._lessons if lesson is None else (*self._lessons, lesson)
        learnt._require_dabs()
        return learnt

    def find(
        self,
        image: np.ndarray,
        damaged: np.ndarray | None = None,
        intact: np.ndarray | None = None,
        *,
        region: Box | None = None,
        reduction: int = 1,
        jobs: int | None = None,
    ) -> np.ndarray:
        """Propose the damage in a picture, which need not be one that was learnt from.

        Args:
            image: H x W x 3 uint8 RGB.
            damaged: H x W dabs that are damage in the result, whatever they look like. They are not learnt from.
            intact: H x W dabs that are not.
            region: Slices of rows and of columns. The result is that part of the whole picture's.
            reduction: Judge only every n-th pixel each way, from the region's first on. This gives an overview in a
                time that follows its own size, and is close to the full result but not equal to it.
            jobs: CPU cores to use. Default: all.

        Returns:
            A bool array, true on damage. Its shape is the region's divided by `reduction`, rounded up.
        """
        self._require_dabs()
        image = checked_picture("image", image, 3)
        rows, columns = checked_region(region or (slice(None), slice(None)), image)
        if not isinstance(reduction, int | np.integer) or reduction < 1:
            raise SettingError(f"reduction must be a whole number from 1 up, not {reduction}.")
        pixels = slice(rows.start, rows.stop, reduction), slice(columns.start, columns.stop, reduction)
        no_dabs = np.broadcast_to(False, image.shape[:2])
        damaged = checked_layer("damaged", no_dabs if damaged is None else damaged, image)[pixels]
        intact = checked_layer("intact", no_dabs if intact is None else intact, image)[pixels]
        reject_overlap(damaged, intact, pixels)

        view = View(image, int(reduction), origin=(rows.start % reduction, columns.start % reduction))
        top = rows.start // reduction
        left = columns.start // reduction
        box = slice(top, top + damaged.shape[0]), slice(left, left + damaged.shape[1])
        found = _find_in_box(self._classifier_for(image), view, box, jobs)
        np.logical_or(found, damaged, out=found)
        found[intact != 0] = False
        return found

    def _classifier_for(self, image: np.ndarray) -> Classifier:
        this_picture = [lesson for lesson in self._lessons if lesson.is_from(image)]
        other_pictures = [lesson for lesson in self._lessons if lesson not in this_picture]
        return Classifier(other_pictures, this_picture)


def find_damage(image: np.ndarray, damaged: np.ndarray, intact: np.ndarray, *, jobs: int | None = None) -> np.ndarray:
    """Propose all the damage in a picture from a few dabs. To carry on in another picture, use `DamageDetector`.

    Args:
        image: H x W x 3 uint8 RGB.
        damaged: H x W, bool or integers: not 0 where the user dabbed damage.
        intact: The same for intact paint.
        jobs: CPU cores to use. Default: all.

    Returns:
        H x W bool, true on damage. Every dabbed pixel is as the user said.

    Raises:
        MuralError: Dabs of the two kinds overlap, or there are none of one kind.
    """
    return DamageDetector().learn(image, damaged, intact, jobs=jobs).find(image, damaged, intact, jobs=jobs)
