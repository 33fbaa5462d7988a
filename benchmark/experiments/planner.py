"""Expands the options into the runs of a study, and rejects invalid ones before any training."""

from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from ..config.recipe_loader import Overrides, RecipeStack, collect_flag_overrides, load_recipe_stack
from ..config.run_options import RunOptions
from ..config.study import Contrast, StudySpec, load_study
from ..data.sources.registry import resolve_source
from ..errors import LeafbenchError
from ..models.identity import identify_model
from ..models.spec import ModelSpec
from ..runtime.device import resolve_device
from ..storage.schemas import VariantRecord
from ..training.distillation import load_teacher
from ..utils.filesystem import sanitize_filename
from .grid import GridPoint, expand_grid
from .plan import Plan
from .run_spec import RunSpec
from .splits import prepare_splits
from .variants import ResolvedVariant, resolve_variants


def build_plan(options: RunOptions) -> Plan:
    return _Planner(options).build_plan()


class _Planner:
    def __init__(self, options: RunOptions) -> None:
        self.options, self.study, self.device = options, load_study(options.study), resolve_device(options.device)
        self.source = resolve_source(options.dataset, options.layout_options)
        self.default_recipe = "paper" if self.device.type == "cuda" else "quick"
        # The synthetic data set must work offline.
        self.pretrained = options.pretrained and not self.source.synthetic
        self.load_splits = cache(partial(prepare_splits, options, self.study, self.source))
        self.identified_models: dict[str, ModelSpec] = {}

    def build_plan(self) -> Plan:
        points = expand_grid(self.study, self.options, self.default_recipe)
        recipe = self._build_recipe_stack(points[0]).resolve()
        variants = resolve_variants(self.study, self.options.models, frozen=recipe.frozen_features)
        # Resolving all recipes first reports an invalid setting before any image is decoded.
        stacks = [
            (variant, point, self._build_recipe_stack(point, variant)) for variant in variants for point in points
        ]
        for *_, stack in stacks:
            stack.resolve()
        records = []
        runs: dict[tuple[str, int | None], RunSpec] = {}
        for variant, point, stack in stacks:
            variant_runs = self._build_runs(variant, point, stack, recipe.image_size)
            records.append(_build_variant_record(variant, point, variant_runs))
            for run in variant_runs:
                # An ensemble shares its members' runs with the variants of the same name.
                if runs.setdefault((sanitize_filename(run.name).casefold(), run.fold), run).settings != run.settings:
                    raise LeafbenchError(
                        f"Two different runs would be named {run.name!r}. Rename a variant or a recipe file."
                    )
        return Plan(
            options=self.options,
            study=self.study,
            recipe=recipe,
            device=self.device,
            pretrained=self.pretrained,
            variants=records,
            contrasts=_expand_contrasts(self.study, variants, points),
            runs=[replace(run, seed=seed) for seed in range(self.options.seeds) for run in runs.values()],
            load_splits=self.load_splits,
        )

    def _build_recipe_stack(self, point: GridPoint, variant: ResolvedVariant | None = None) -> RecipeStack:
        options, source = self.options, self.source
        stack = load_recipe_stack(
            point.recipe, default_base=self.default_recipe, paper=source.paper, synthetic=source.synthetic
        )
        if point.image_size:
            stack = stack.add_overrides(Overrides("image_sizes", {"image_size": point.image_size}))
        if variant:
            stack = stack.add_overrides(Overrides(f"The variant {variant.name!r}", variant.variant.recipe_overrides))
        flags = collect_flag_overrides(
            epochs=options.epochs, image_size=options.image_size, batch_size=options.batch_size
        )
        return stack.add_overrides(Overrides("--set", options.set), flags)

    def _build_runs(
        self, variant: ResolvedVariant, point: GridPoint, stack: RecipeStack, base_size: int
    ) -> list[RunSpec]:
        """Return the runs of the first seed: one for each ensemble member and fold."""
        image_size = stack.resolve().image_size
        splits, runs = self.load_splits(image_size), []
        teacher_path = Path(self.options.teacher).expanduser() if self.options.teacher else None
        for key, complete_dataset in splits.datasets.items():
            if key.field_fraction != point.field_fraction:
                continue
            dataset = point.select_training_images(complete_dataset)
            teacher = load_teacher(teacher_path, complete_dataset, key.fold) if teacher_path else None
            for name, member in variant.list_members().items():
                model = self._identify_model(name, member, len(dataset.classes), image_size)
                pretrained = self.pretrained and model.has_pretrained_weights
                recipe = stack.resolve(None if pretrained else len(dataset.split.train))
                run = RunSpec(
                    name=name + point.name_suffix,
                    cost_name=name if image_size == base_size else f"{name}-{image_size}px",
                    model=model,
                    recipe=recipe,
                    cutmix=self._uses_cutmix(variant, model, stack),
                    dataset=dataset,
                    dataset_name=splits.audit.dataset,
                    synthetic=splits.audit.synthetic,
                    pretrained=pretrained,
                    seed=0,
                    fold=key.fold,
                    teacher=teacher,
                    tensorboard=self.options.tensorboard,
                )
                runs.append(run)
        return runs

    def _uses_cutmix(self, variant: ResolvedVariant, model: ModelSpec, stack: RecipeStack) -> bool:
        if variant.variant.cutmix is not None:
            return variant.variant.cutmix
        if self.options.tune and "cutmix_probability" in self.study.search:
            return True
        return model.cutmix or (stack.is_overridden("cutmix_probability") and stack.resolve().cutmix_probability > 0)

    def _identify_model(self, name: str, model: ModelSpec, num_classes: int, image_size: int) -> ModelSpec:
        if (key := f"{name} {image_size}") not in self.identified_models:
            self.identified_models[key] = identify_model(model, num_classes, image_size, pretrained=self.pretrained)
        return self.identified_models[key]


def _build_variant_record(variant: ResolvedVariant, point: GridPoint, runs: list[RunSpec]) -> VariantRecord:
    return VariantRecord(
        name=variant.name + point.name_suffix,
        title=variant.title + point.title_suffix,
        reconstructed=variant.model.reconstructed,
        runs={run.name: run.cost_name for run in runs},
        field_fraction=point.field_fraction,
        base_title=variant.title,
        factors=point.factors,
        image_size=runs[0].recipe.image_size,
        train_image_count=round(sum(len(run.dataset.split.train) for run in runs) / len(runs)),
    )


def _expand_contrasts(study: StudySpec, variants: list[ResolvedVariant], points: list[GridPoint]) -> list[Contrast]:
    """Return each contrast at each grid point, with the names of the rows that it compares."""
    names = {item.variant.key: item.name for item in variants}
    return [
        Contrast(
            name=contrast.name,
            treatment=names.get(contrast.treatment, Path(contrast.treatment).name) + point.name_suffix,
            baseline=names.get(contrast.baseline, Path(contrast.baseline).name) + point.name_suffix,
        )
        for contrast in study.contrasts
        for point in points
    ]
