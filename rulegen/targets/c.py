"""C: one file of C99 that allocates nothing, and that C++ can include."""

from rulegen.errors import RulegenError
from rulegen.ir.derived import formula_of, is_derived
from rulegen.ir.expr import TEXT_FUNCTIONS, Type
from rulegen.ir.schema import Feature
from rulegen.ir.tree import Answer
from rulegen.lower.plan import Plan
from rulegen.lower.terms import functions_in
from rulegen.options import EmitOptions
from rulegen.syntax.text_functions import case_functions
from rulegen.targets.c_family import literals, octal
from rulegen.targets.compiled import Toolchain
from rulegen.targets.language import Language, Maybe, Typing
from rulegen.targets.statement_printer import check_name
from rulegen.targets.targets import Target
from rulegen.targets.typed import emit_typed, typed_keys

_KEYWORDS = """auto break case char const continue default do double else enum extern float for goto
if inline int long register restrict return short signed sizeof static struct switch typedef union
unsigned void volatile while alignas alignof and and_eq asm bitand bitor bool catch char8_t char16_t
char32_t class co_await co_return co_yield compl concept const_cast consteval constexpr constinit
decltype delete dynamic_cast explicit export false friend mutable namespace new noexcept not not_eq
nullptr operator or or_eq private protected public reinterpret_cast requires static_assert
static_cast template this thread_local throw true try typeid typename typeof typeof_unqual using
virtual wchar_t xor xor_eq"""
# What the code calls, and the macros in lower case that common headers and compilers define.
_IN_USE = """row state bins struck main exp log fabs fmin fmax isnan memset strcmp int32_t int64_t
errno stdin stdout stderr complex imaginary noreturn math_errhandling linux unix i386 sun mips sparc
near far small interface"""


def emit_c(plan: Plan, options: EmitOptions) -> str:
    check_name(options["name"], frozenset(), C)
    views = any([*map(_edits_text, plan.features)])
    language = (_WITH_VIEWS if views else C).named(options["name"])
    return emit_typed(plan, language, options, "c/file.c.j2", views=views)


def _edits_text(feature: Feature) -> bool:
    formulas = [formula_of(feature)] if is_derived(feature) else []
    if any(case_functions(formula)[1:] for formula in formulas):
        raise RulegenError(
            f"C cannot change the case of text twice, as {feature.name} does, without allocating "
            "memory. Change it once."
        )
    return feature.is_trimmed or bool(functions_in(formulas) & {*TEXT_FUNCTIONS, "like"})


def _literal(value: Answer | None) -> str:
    if isinstance(value, str) and "\0" in value:
        raise RulegenError(f"C cannot hold {value!r}, since its text ends at a NUL. Rename it.")
    # Two question marks may start a trigraph.
    return _plain(value).replace("??", "?\\?").replace("??", "?\\?")


def _maybe(type: Type, name: str) -> Maybe:
    if type in ("text", "float"):
        return Maybe(name, "{}", "NULL" if type == "text" else "NAN")
    return Maybe(f"$_maybe_{type} ", f"$_{type}(true, {{}})", f"$_{type}(false, 0)")


_plain = literals(
    lambda letter: letter if letter.isprintable() else octal(letter),
    {"inf": "HUGE_VAL", "-inf": "-HUGE_VAL", "nan": "NAN"},
)
_HAS = "$_has_KIND({constant}, {count}, {name})"

C = Language(
    title="C",
    reserved=frozenset([*_KEYWORDS.split(), *_IN_USE.split()]),
    helpers=frozenset(),
    variable="_".join,
    types={"float": "double ", "integer": "int32_t ", "text": "const char *", "boolean": "bool "},
    literal=_literal,
    cell="row->{}".format,
    readers={
        "number": "{cell}",
        "ranked": "$_number({cell})",
        "date": "{cell}",
        "text": "{cell}",
        "boolean": "$_truth({cell})",
    },
    reads={
        "number": ("double {variable} = {read};",),
        "text": ("const char *{variable} = {read};",),
        "boolean": ("int {variable} = {read};",),
    },
    and_="&&",
    or_="||",
    negated="!({})",
    is_missing={
        "number": ("isnan({})", "!isnan({})"),
        "text": ("{} == NULL", "{} != NULL"),
        "boolean": ("{} < 0", "{} >= 0"),
    },
    equals={"text": ("$_is({}, {})", "!$_is({}, {})"), "": ("{} == {}", "{} != {}")},
    most_equalities=4,
    member={
        kind: (_HAS.replace("KIND", kind), "!" + _HAS.replace("KIND", kind))
        for kind in ("number", "text")
    },
    chains_comparisons=False,
    calls={
        "=": "{} == {}",
        "/": "$_divide({}, {})",
        "ieee_divide": "{} / {}",
        "abs": "fabs({})",
        "least": "fmin({})",
        "greatest": "fmax({})",
        "is_null": "{}",
        "not_like": "$_not($_like({}, {}))",
        "add_trees": "$_add_trees(state, {})",
        **{
            name: f"$_{name}({{}})"
            for name in (*TEXT_FUNCTIONS, "like", "rounded", "least_integer", "greatest_integer")
        },
    },
    unless_null="$_ranked({}, {})",
    mapping="$_result_of({})",
    entry="{1}",
    key=str,
    indent="    ",
    comment="/* {} */".format,
    end=";",
    let="{type}{name} = {value}",
    let_optional="{type}{name} = {value}",
    if_="if ({})",
    else_if="else if ({})",
    opens=" {",
    closes="}",
    bare_statements=True,
    constant="$_{name}_{number}",
    longest_function=1000,
    strike="$_strike(state)",
    set_bin="state->bins[{}] = {}",
    bins={
        "number": "{first} + $_bin({constant}, {count}, {name})",
        "text": "{first} + $_place({constant}, {count}, {name})",
    },
    typing=Typing(
        field="_".join,
        columns={
            "number": "double ",
            "ranked": "const double *",
            "text": "const char *",
            "boolean": "int ",
            "date": "double ",
        },
        is_null="{} == NULL",
        optional=_maybe,
        no_answer=_maybe,
        wide_integer=("int64_t ", "{}"),
        state="state->{}",
    ),
    prefix="$",
)
# Text that is trimmed or recased is a view of the caller's, since there is nowhere to copy it.
_WITH_VIEWS = C._replace(
    readers={**C.readers, "text": "$_view({cell})"},
    reads={**C.reads, "text": ("$_text {variable} = {read};",)},
    is_missing={**C.is_missing, "text": ("{}.at == NULL", "{}.at != NULL")},
)

TOOLCHAIN = Toolchain(
    C,
    driver="c/driver.c.j2",
    place=lambda number, name, text: (f"file{number}.c", text),
    build=lambda files: ["cc", "-O1", "-o", "driver", files[0], "-lm"],
    run=["./driver"],
    needs="a C compiler",
)
TARGET = Target("c", "C", {".c": {}}, emit_c, TOOLCHAIN.call, "C", typed_keys)
