"""`partial_fit` for the linear models."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Self

import numpy as np

from dask_mom import _stream as streams
from dask_mom._compose.fit import Settings
from dask_mom._engine.blas import single_threaded_blas
from dask_mom._errors import DataError
from dask_mom._estimators.base import Features
from dask_mom._estimators.linear import LinearModel
from dask_mom._io.open import fitted_weights
from dask_mom._judge.verdicts import with_files
from dask_mom._schema.chunk import Label


def can_stream(model: Any) -> bool:
    if not model.refine:
        raise AttributeError("partial_fit pools refined fits, so it needs refine=True.")
    return True


class StreamingModel(LinearModel):
    _stream: streams.Stream

    def _partial_fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        features: Features,
        offset: Any,
        classes: Any = None,
    ) -> Self:
        """Nothing of the model changes unless the whole batch went in."""
        settings = self._settings()
        options = self._stream_options(settings)
        stream = self._stream_so_far(classes)
        if stream.schema is None:
            source = self._open_new(X, y, sample_weight, features, offset)
        else:
            layout = stream.schema.raw.layout
            if sample_weight is not None or layout.weights:
                sample_weight = fitted_weights(layout, sample_weight)
            source = self._open(X, y, sample_weight, like=layout, offset=offset)
            if offset is not None and layout.offset is None:
                raise ValueError("The earlier rows had no offset, so this batch cannot have one.")
        with single_threaded_blas():
            after = streams.advance(stream, source, options)
            if after.reservoir is not stream.reservoir:
                self._adopt_stream(after, settings)
        self._stream, self.n_dropped_ = after, after.n_dropped
        if after.refitted_at != stream.refitted_at:
            self._warn(self._fit)
        return self

    def _stream_options(self, settings: Settings) -> streams.Options:
        class_weight = getattr(self, "class_weight", None)
        if isinstance(class_weight, str):
            raise ValueError(
                "class_weight='balanced' needs the final class counts, which a stream does not "
                "have. Give partial_fit's model a dict of weights."
            )
        if settings.rounds and settings.rounds.n_blocks == "chunks":
            raise ValueError("partial_fit judges whole batches by itself; drop n_blocks='chunks'.")
        return streams.Options(
            settings,
            self.missing,
            self._has_intercept(),
            class_weight,
            self._designer(),
        )

    def _stream_so_far(self, classes: Any) -> streams.Stream:
        declared: tuple[Label, ...] | None = None
        if classes is not None:
            declared = tuple(np.unique(np.asarray(classes)).tolist())
        if hasattr(self, "_stream"):
            stream = self._stream
        elif hasattr(self, "_fit"):
            stream = self._stream_from_fit()
        else:
            return streams.Stream(declared)
        if declared is not None and stream.schema and declared != stream.schema.classes:
            raise DataError(
                f"classes={list(declared)} is not the same as the model's, "
                f"{list(stream.schema.classes or ())}."
            )
        return stream

    def _stream_from_fit(self) -> streams.Stream:
        if self._fit.weighting is None:
            raise ValueError("partial_fit cannot go on from a fit with refine=False.")
        streams.check_size(self._schema)
        return streams.Stream(
            classes=self._schema.classes,
            schema=self._schema,
            fit=replace(self._fit, rejected_chunks=()),
            alpha=float(getattr(self, "alpha_", 0.0)),
            earlier_theta=self._fit.theta,
            earlier_rows=self.n_rows_,
            n_dropped=self.n_dropped_,
        )

    def _adopt_stream(self, stream: streams.Stream, settings: Settings) -> None:
        assert stream.schema is not None
        assert stream.fit is not None
        assert stream.reservoir is not None
        alpha = stream.current_alpha(settings)
        self._describe_columns(stream.schema)
        self._adopt(replace(stream.fit, n_blocks=None, rounds_seed=None), settings, alpha)
        self.n_rows_, self.n_passes_, self.n_iter_ = stream.n_rows, 1, stream.n_batches
        assert stream.fit.weighting is not None
        reference = stream.fit.weighting.reference
        reference = replace(reference, judge=with_files(reference.judge, stream.rejected()))
        if stream.earlier_theta is None:  # until then, the ordinary fit's sample is the better one
            sample = stream.reservoir.sample(stream.schema, stream.n_rows)
            self._adopt_judge(sample, reference, settings)
        else:
            self._judge = replace(self._judge, reference=reference, theta=stream.fit.theta)
