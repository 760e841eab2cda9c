"""Numba's compiler, less the work that makes no kernel faster. A user's first run waits for all of it."""

import gc
import operator
from typing import Any

import numba
from numba.extending import intrinsic

from covmodel.core.numba_internals import changed, require

try:
    from numba.core import ir
    from numba.core.codegen import JITCodeLibrary
    from numba.core.compiler import CompilerBase, DefaultPassBuilder
    from numba.core.compiler_machinery import FunctionPass, register_pass
    from numba.core.untyped_passes import IRProcessing
except ImportError as error:
    raise changed(str(error)) from error

WRAPPER_PREFIX = "_ZN7cpython"  # of the name of the function that unpacks Python's arguments for a compiled one


def _picker(is_better: Any) -> Any:
    """Return `min` or `max` of two numbers as bare instructions. Numba compiles a function for each pair of types."""

    @intrinsic
    def pick(typing_context: Any, first: Any, second: Any) -> Any:
        common = typing_context.unify_types(numba.types.unliteral(first), numba.types.unliteral(second))

        def generate(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
            compare = context.get_function(is_better, numba.boolean(common, common))
            return builder.select(compare(builder, values[::-1]), values[1], values[0])

        return common(common, common), generate

    return pick


_PICKERS = {min: _picker(operator.lt), max: _picker(operator.gt)}


@register_pass(mutates_CFG=False, analysis_only=False)
class _UsePickers(FunctionPass):
    """Replaces `min` and `max`, where they are called with two arguments."""

    _name = "covmodel_use_pickers"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        for block in state.func_ir.blocks.values():
            for call in block.find_exprs("call"):
                for callee in state.func_ir._definitions[call.func.name]:
                    if isinstance(callee, ir.Global) and len(call.args) == 2 and callee.value in (min, max):
                        callee.value = _PICKERS[callee.value]
        return True


class _Library(JITCodeLibrary):
    """The machine code of one function."""

    def add_ir_module(self, module: Any) -> None:
        """Add code. The wrapper is left unoptimized: it is longer than most kernels, and runs once for each call."""
        for function in module.functions:
            if function.name.startswith(WRAPPER_PREFIX):
                function.attributes.add("noinline")
                function.attributes.add("optnone")
        super().add_ir_module(module)

    def _optimize_functions(self, module: Any) -> None:
        """Optimize each function. Numba's method also sets up the optimizer for each one that is only declared."""
        module.data_layout = self._codegen._data_layout
        for function in module.functions:
            if not function.is_declaration and not function.name.startswith(WRAPPER_PREFIX):
                passes, builder = self._codegen._function_pass_manager()
                passes.run(function, builder)


class LeanCompiler(CompilerBase):
    """The compiler of kernels and of the functions that they call."""

    def define_pipelines(self) -> list[Any]:
        """Return the passes to run."""
        passes = DefaultPassBuilder.define_nopython_pipeline(self.state)
        passes.add_pass_after(_UsePickers, IRProcessing)
        passes.finalize()
        return [passes]

    def compile_extra(self, function: Any) -> Any:
        """Compile a function. Python's garbage collector waits, or it would walk all objects again and again."""
        codegen = self.state.targetctx.codegen()
        require(codegen, "_data_layout", "_function_pass_manager")
        self.state.library = _Library(codegen, function.__qualname__)
        self.state.library.enable_object_caching()
        was_collecting = gc.isenabled()
        gc.disable()
        try:
            return super().compile_extra(function)
        finally:
            if was_collecting:
                gc.enable()
