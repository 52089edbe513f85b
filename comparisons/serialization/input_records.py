"""A model's schema, encoder, input domain and target, to and from their records."""

import numpy as np

from comparisons.data.encoding import Encoder
from comparisons.data.input_domain import InputDomain
from comparisons.data.scaling import TailTransform
from comparisons.io.schema import ColumnSchema, TableSchema
from comparisons.serialization.arrays import ArrayStore, InvalidDocumentError
from comparisons.serialization.model_contents import Inputs, Target, TargetScale
from comparisons.serialization.model_schema import ClassesRecord, ColumnRecord, InputsRecord, NumbersRecord


def record_inputs(inputs: Inputs, store: ArrayStore) -> InputsRecord:
    (names, schema, encoder, domain), columns = inputs, []
    positions = {index: position for position, index in enumerate(encoder.numeric_columns)}
    for index, column in enumerate(schema.columns.values()):
        if index in positions:
            tail = encoder.tails.get(positions[index], TailTransform())
            record = ColumnRecord(
                kind="boolean" if column.kind == "boolean" else "number",
                has_missing_indicator=positions[index] in encoder.indicated,
                sentinels=list(tail.sentinels),
                arcsinh=None if tail.scale is None else (tail.median, tail.scale),
            )
        else:
            hashes = encoder.rare_hashes.get(index)
            record = ColumnRecord(
                kind="text",
                literals=list(column.literals),
                categories=encoder.categories[index],
                rare_hashes=None if hashes is None else store.add(hashes),
                has_unknown_rare_values=index in encoder.rare_hashes and hashes is None,
            )
        columns.append(record)
    return InputsRecord(
        names=None if names is None else names.tolist(),
        columns=columns,
        missing_values=None if schema.missing_values is None else list(schema.missing_values),
        separator=schema.separator,
        decimal=None if schema.decimal is None else "." if schema.decimal == "." else ",",
        center=store.add(encoder.center),
        inverse_scale=store.add(encoder.inverse_scale),
        domain_low=store.add(domain.low),
        domain_high=store.add(domain.high),
        domain_radius=domain.radius,
    )


def restore_inputs(record: InputsRecord, store: ArrayStore) -> Inputs:
    numeric = {index: column for index, column in enumerate(record.columns) if column.kind != "text"}
    text = {index: column for index, column in enumerate(record.columns) if column.kind == "text"}
    indicated = [position for position, column in enumerate(numeric.values()) if column.has_missing_indicator]
    input_count = len(numeric) + len(indicated) + sum(len(column.categories) for column in text.values())
    encoder = Encoder(
        list(numeric),
        indicated,
        {index: column.categories for index, column in text.items()},
        store.get(record.center, input_count),
        store.get(record.inverse_scale, input_count),
        {
            position: TailTransform(tuple(column.sentinels), *(column.arcsinh or (0.0, None)))
            for position, column in enumerate(numeric.values())
            if column.sentinels or column.arcsinh
        },
        {
            index: None if column.rare_hashes is None else store.get(column.rare_hashes, None)
            for index, column in text.items()
            if column.rare_hashes or column.has_unknown_rare_values
        },
    )
    low, high = (store.get(name, input_count) for name in (record.domain_low, record.domain_high))
    schema = TableSchema(
        {index: ColumnSchema(column.kind, tuple(column.literals)) for index, column in enumerate(record.columns)},
        None if record.missing_values is None else tuple(record.missing_values),
        record.separator,
        record.decimal,
    )
    if record.names is not None and len(record.names) != len(record.columns):
        raise InvalidDocumentError(f"it has {len(record.names)} names for {len(record.columns)} columns")
    names = None if record.names is None else np.array(record.names, object)
    return Inputs(names, schema, encoder, InputDomain(low, high, record.domain_radius))


def record_target(target: Target) -> ClassesRecord | NumbersRecord:
    if isinstance(target, TargetScale):
        return NumbersRecord(mean=target.mean, sd=target.sd, noise_floor=target.noise_floor)
    values = [value.item() if isinstance(value, np.generic) else value for value in target]
    return ClassesRecord(values=values, dtype=target.dtype.str)


def restore_target(record: ClassesRecord | NumbersRecord) -> Target:
    if isinstance(record, NumbersRecord):
        return TargetScale(record.mean, record.sd, record.noise_floor)
    try:
        return np.array(record.values, record.dtype)
    except TypeError, ValueError:
        raise InvalidDocumentError(f"its classes are not of type {record.dtype!r}") from None
