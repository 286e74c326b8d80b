"""Giving examples to a model the way it takes them, a few at a time."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor, nn

from netviz.errors import NetvizError
from netviz.recording.model.isolation import undisturbed
from netviz.recording.model.weights import Weight
from netviz.recording.probe.reading import main_output
from netviz.recording.tensors import join_rows, map_tensors, take_rows, tensors_in, widened
from netviz.recording.tracing.calls import Call


class Runner:
    def __init__(self, model: nn.Module, weight: Weight) -> None:
        self._model, self._weight = model, weight
        self._keywords, self._flatten = True, False

    def fit(self, inputs: Any) -> Tensor:
        """Try `inputs` as they are, then as loops often pass them: a dict whole, or images flattened."""
        errors = []
        for self._keywords, self._flatten in ((True, False), (False, False), (True, True)):
            try:
                with undisturbed(self._model):
                    outputs = main_output(self._forward(self.prepared(inputs)))
            except Exception as error:
                errors.append(error)
                continue
            if outputs.shape[:1] == (_rows(inputs),):
                return outputs
            errors.append(ValueError(f"{_rows(inputs)} examples give the shape {tuple(outputs.shape)}"))
        raise NetvizError(f"The model cannot take the probe's inputs: {errors[0]}") from errors[0]

    def prepared(self, inputs: Any) -> Any:
        return self.moved(map_tensors(lambda t: t.reshape(len(t), -1), inputs) if self._flatten else inputs)

    def moved(self, batch: Any, cast: bool = True) -> Any:
        """To the device, and the kind of real number, that the model has now."""
        like = self._weight.source()
        like = self._weight.value() if like is None else like
        dtype = like.dtype if cast and like.is_floating_point() else None
        return map_tensors(lambda t: t.to(like.device, dtype if t.is_floating_point() else None), batch)

    def call(self, inputs: Any) -> Call:
        if isinstance(inputs, Mapping) and self._keywords:
            return Call(self._model, (), dict(inputs))
        return Call(self._model, inputs if isinstance(inputs, tuple) else (inputs,), {})

    def outputs(self, inputs: Any, chunk: int) -> Any:
        """To be called while the model is `undisturbed`."""
        inputs = self.moved(inputs)
        starts = range(0, _rows(inputs), chunk)
        return join_rows([self._forward(take_rows(inputs, slice(start, start + chunk))) for start in starts])

    def _forward(self, inputs: Any) -> Any:
        call = self.call(map_tensors(Tensor.clone, inputs))  # a model may overwrite its inputs
        outputs = self._model(*call.args, **call.kwargs)
        if isinstance(outputs, Mapping) and "logits" in outputs:
            outputs = outputs["logits"]
        if isinstance(outputs, Tensor) and _rows(inputs) == 1 and outputs.shape[:1] != (1,):
            outputs = outputs[None]  # squeeze() took the axis of rows as well
        return map_tensors(widened, outputs)


def _rows(batch: Any) -> int:
    return len(next(tensors_in(batch)))
