"""Replacements for private parts of Numba's compiler, which shorten the wait for it.

Numba's defaults suit a few small functions. For kernels built from layers of helpers they spend
most of the time on machine code that never runs.
"""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from numba.core.caching import FunctionCache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.registry import CPUDispatcher
from numba.core.types.misc import unliteral

from rulegen.collector import collector_paused


def dispatcher(
    function: Callable[..., object], options: dict[str, Any], pending: Callable[[], bool] | None
) -> Any:
    """As `numba.njit`. With `pending` it has a cache, and waits for an entry while that is true."""
    options = {**options, "nopython": True}
    made = _Dispatcher(function, targetoptions=options, pipeline_class=_Compiler)
    if pending:
        made._cache = _Cache(function, pending)
    return made


class _Dispatcher(CPUDispatcher):  # type: ignore[misc]
    def get_call_template(self, arguments: Any, keywords: Any) -> Any:
        """Numba would compile a helper again for each constant that is passed to it."""
        return super().get_call_template(tuple(map(unliteral, arguments)), keywords)

    @collector_paused()
    def compile(self, signature: Any) -> Any:
        return super().compile(signature)


class _Compiler(Compiler):  # type: ignore[misc]
    def compile_extra(self, function: Callable[..., object]) -> Any:
        library = _HelperLibrary if self.state.flags.no_cpython_wrapper else _KernelLibrary
        self.state.library = library(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(function)


class _HelperLibrary(JITCodeLibrary):  # type: ignore[misc]
    """A helper is optimised and made into machine code only as part of the kernels that call it."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True
        self._get_module_for_linking()
        for function in self.get_defined_functions():
            function.linkage = "available_externally"
        super()._finalize_final_module()


class _KernelLibrary(JITCodeLibrary):  # type: ignore[misc]
    def add_ir_module(self, module: Any) -> None:
        """The wrapper that unpacks Python's arguments is long, and not worth optimising."""
        for function in module.functions:
            if function.name.startswith("_ZN7cpython") and not function.is_declaration:
                function.attributes.add("noinline")
                function.attributes.add("optnone")
        super().add_ir_module(module)

    def _optimize_functions(self, module: Any) -> None:
        """The passes over the whole module include these."""
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        """Numba runs a first round of passes to remove reference counts, and kernels have none."""
        passes, builder = self._codegen._module_pass_manager(slp_vectorize=True)
        passes.run(self._final_module, builder)


class _Cache(FunctionCache):  # type: ignore[misc]
    """As Numba's `cache=True`, but a cache that cannot be used costs only the time to compile."""

    def __init__(self, function: Callable[..., object], pending: Callable[[], bool]) -> None:
        super().__init__(function)
        self.pending = pending

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Numba would first import its whole compiler, and SciPy, which machine code does not need.
        try:
            while self.pending():
                if found := self._load_overload(signature, context):
                    return found
                time.sleep(0.02)
            return self._load_overload(signature, context)
        except Exception:  # Unpickling a damaged file can raise anything.
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, result: Any) -> None:
        with suppress(Exception):
            super().save_overload(signature, result)
