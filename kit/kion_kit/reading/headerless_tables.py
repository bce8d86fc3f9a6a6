"""Names for the columns of a user or item table that has no header, as MovieLens' have none."""

import polars as pl

from kion_kit.parsing.samples import example, most_match

# MovieLens 100k's items have five columns, and then a flag for each of these genres.
_FLAGGED_GENRES = (
    *("unknown", "Action", "Adventure", "Animation", "Children's", "Comedy", "Crime"),
    *("Documentary", "Drama", "Fantasy", "Film-Noir", "Horror", "Musical", "Mystery"),
    *("Romance", "Sci-Fi", "Thriller", "War", "Western"),
)


def with_item_names(rows: pl.DataFrame) -> pl.DataFrame:
    """The second column is the title. The genres are the last of three, or a row of flags."""
    if rows.width <= 3:
        return rows.rename({"column_2": "title", "column_3": "genres"}, strict=False)
    if most_match(rows.to_series(1), r"\p{L}"):
        rows = rows.rename({"column_2": "title"}, strict=False)
    flags = rows.columns[5:]
    is_flag = pl.col(flags).cast(pl.String).is_in(["0", "1"])
    if (
        len(flags) != len(_FLAGGED_GENRES)
        or not rows.select(pl.all_horizontal(is_flag.all())).item()
    ):
        return rows
    flagged = [
        pl.when(pl.col(flag).cast(pl.String) == "1").then(pl.lit(genre))
        for flag, genre in zip(flags, _FLAGGED_GENRES, strict=True)
    ]
    genres = pl.concat_str(flagged, separator="|", ignore_nulls=True).replace("", None)
    return rows.with_columns(genres=genres).drop(flags)


def with_user_names(rows: pl.DataFrame) -> pl.DataFrame:
    """After the id come the sex and the age, in either order, where one of them is M or F."""
    for sex, age in (("column_2", "column_3"), ("column_3", "column_2")):
        if sex in rows.columns and most_match(rows[sex], "(?i)^(m|f|male|female)$"):
            has_age = age in rows.columns and most_match(rows[age], r"^\d\d?$")
            return rows.rename({sex: "sex", age: "age"} if has_age else {sex: "sex"})
    return rows


def naming_notice(rows: pl.DataFrame, role: str) -> str:
    """Tells which names the columns after the id were given."""
    names = [f"{column.name} ({example(column)})" for column in rows[:, 1:11]]
    return (
        f"The {role} table has no header, so its columns were named {', '.join(names)}"
        f"{' and so on' if rows.width > 11 else ''}. Add a header to name them yourself."
    )
