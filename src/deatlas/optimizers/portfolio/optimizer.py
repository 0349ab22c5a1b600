"""The optimiser behind the method `auto`."""

from deatlas.optimizers.kernel_optimizer import KernelOptimizer, KernelRun


class Auto(KernelOptimizer):
    """Nelder-Mead, L-SHADE and CMA-ES in sequence. It has no hyperparameters."""

    def launch_kernel(self, run: KernelRun) -> None:
        from deatlas.optimizers.portfolio import schedule

        schedule.search(run)
