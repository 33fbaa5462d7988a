"""One optimization step: augmentation, forward and backward pass, and parameter update."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cached_property, partial

import torch
from torch import Tensor

from ..config.recipe import Recipe
from ..data.dataset import Dataset
from ..models.classifier import Classifier
from ..runtime.acceleration.compilation import TrainingForward, compile_forward, should_compile
from ..runtime.acceleration.conv_bn_fusion import find_fusable_pairs, fuse_conv_bn
from ..runtime.acceleration.cpu_convolution import enable_fast_convolutions
from ..runtime.acceleration.cuda_graph import CudaGraphRunner
from ..runtime.acceleration.static_graph import has_static_graph
from ..runtime.batch_loader import split_into_batches
from ..runtime.device import autocast, select_autocast_dtype
from ..runtime.feature_cache import FeatureCache
from ..runtime.inference import InferenceSession, create_dummy_batch, move_to_device, supports_image_size
from .augmentation import apply_cutmix, augment_images
from .loss import ClassificationLoss
from .micro_batching import estimate_process_bytes, measure_activation_bytes, select_micro_batch_size
from .optimizer import build_parameter_groups, create_optimizer, freeze_pretrained_layers
from .schedules import compute_image_sizes

Weights = dict[str, Tensor]


def copy_to_cpu(tensors: Weights) -> Weights:
    """Return contiguous CPU copies, as safetensors requires."""
    return {
        name: tensor.detach().to("cpu", memory_format=torch.contiguous_format, copy=True)
        for name, tensor in tensors.items()
    }


class TrainStep:
    """Owns the model, loss and optimizer of one run."""

    def __init__(
        self,
        model: Classifier,
        recipe: Recipe,
        dataset: Dataset,
        device: torch.device,
        *,
        pretrained: bool,
        use_cutmix: bool,
    ) -> None:
        self.model, self.recipe, self.device, self.use_cutmix = (
            move_to_device(model, device),
            recipe,
            device,
            use_cutmix,
        )
        self.autocast_dtype = select_autocast_dtype(device)
        self.loss = ClassificationLoss(recipe, dataset, device)
        self.has_custom_loss = False
        self.image_sizes = _select_supported_image_sizes(model, recipe, device)
        fusable_pairs = find_fusable_pairs(model, create_dummy_batch(1, self.image_sizes[0], device))
        self.session = InferenceSession(model, device, fusable_pairs)

        pretrained_layers = model.get_pretrained_layers() if pretrained else []
        self.frozen_batch_norms = freeze_pretrained_layers(pretrained_layers, recipe)
        self.frozen_backbone = model.get_pretrained_backbone() if pretrained and recipe.frozen_features else None
        self.feature_cache = None
        if self.frozen_backbone is not None:
            self.feature_cache = FeatureCache(self.frozen_backbone, len(dataset.paths), model.feature_cache_key)

        self.parameter_groups = build_parameter_groups(model, pretrained_layers, recipe)
        self.optimizer, self.uses_sgd = create_optimizer(self.parameter_groups, recipe), False
        self.scaler = torch.amp.GradScaler(device.type, enabled=self.autocast_dtype == torch.float16)
        micro_batch_size = recipe.micro_batch or self._estimate_micro_batch_size(recipe.batch_size)
        self.micro_batch_size = max(2, min(micro_batch_size, recipe.batch_size))
        self.optimized_forward_backward: Callable[[Tensor, Tensor, Tensor], Tensor] | None = None

    def prepare_compiled_step(self, total_image_count: int) -> None:
        """Compile the step for full batches, or capture it as a CUDA graph, where that is worthwhile."""
        if self.frozen_backbone is not None:
            return
        forward: TrainingForward = self.model.forward_training
        if should_compile(self.device, total_image_count, len(set(self.image_sizes))):
            forward = compile_forward(forward)
        step = partial(self._forward_backward, forward, self.recipe.batch_size)
        self.optimized_forward_backward = CudaGraphRunner(step) if self._should_capture_cuda_graph() else step

    @property
    def trained_bytes(self) -> int:
        return sum(parameter.nbytes for parameter in self.model.parameters() if parameter.requires_grad)

    def estimate_peak_bytes(self) -> int:
        """Return the approximate device memory that a process needs to train this model."""
        # A CUDA graph's pool stays allocated while the last batch runs eagerly.
        image_count = self.micro_batch_size * (1 + isinstance(self.optimized_forward_backward, CudaGraphRunner))
        return estimate_process_bytes(self.model, image_count * self._activation_bytes_per_image)

    def switch_to_sgd(self) -> None:
        if not self.uses_sgd:
            self.optimizer, self.uses_sgd = create_optimizer(self.parameter_groups, self.recipe, sgd=True), True

    def enable_feature_cache(self) -> AbstractContextManager[None]:
        return nullcontext() if self.feature_cache is None else self.feature_cache.enable()

    @contextmanager
    def enter_train_mode(self) -> Iterator[None]:
        """Put all layers but the frozen ones in training mode, and enable the training fast paths."""
        self.model.train()
        if self.frozen_backbone is not None:
            self.frozen_backbone.eval()
        for batch_norm in self.frozen_batch_norms:
            batch_norm.training = False
        if self.device.type == "cpu":
            with enable_fast_convolutions(self.model), fuse_conv_bn(list(self.session.fusable_pairs)):
                yield
        else:
            # On a GPU, fusing at every step launches more kernels than it saves.
            yield

    def accumulate_gradients(
        self, images: Tensor, labels: Tensor, image_size: int, teacher_logits: Tensor | None = None
    ) -> Tensor:
        """Accumulate the gradient of the batch's mean loss, and return the summed loss without synchronizing."""
        recipe = self.recipe
        unmixed_images = augment_images(images, recipe, image_size)
        mixed = (
            apply_cutmix(unmixed_images, recipe.cutmix_alpha, recipe.cutmix_probability) if self.use_cutmix else None
        )
        images = unmixed_images if mixed is None else mixed.images
        targets = self.loss.build_targets(labels, mixed, teacher_logits)
        eager_step = partial(self._forward_backward, self.model.forward_training, len(images))
        total_loss = images.new_zeros(())
        for rows in split_into_batches(len(images), self.micro_batch_size):
            # A smaller last batch runs eagerly, to avoid another compilation or capture.
            is_full = (len(images), rows.stop - rows.start) == (recipe.batch_size, self.micro_batch_size)
            step = self.optimized_forward_backward if is_full and self.optimized_forward_backward else eager_step
            total_loss += step(images[rows], unmixed_images[rows], targets[rows])
        return total_loss

    def update_parameters(self, learning_rate: float) -> None:
        for group in self.optimizer.param_groups:
            group["lr"] = learning_rate * group["lr_scale"]
        self.scaler.step(self.optimizer)
        self.scaler.update()
        # A CUDA graph accumulates into the gradient tensors that it captured.
        self.optimizer.zero_grad(set_to_none=not isinstance(self.optimized_forward_backward, CudaGraphRunner))

    def copy_trained_weights(self) -> Weights:
        """Return the model's state without a frozen backbone, which can be a thousand times the size of the rest."""
        backbone = self.frozen_backbone
        frozen = set() if backbone is None else set(backbone.state_dict(keep_vars=True).values())
        tensors = self.model.state_dict(keep_vars=True)
        return copy_to_cpu({name: tensor for name, tensor in tensors.items() if tensor not in frozen})

    def load_trained_weights(self, weights: Weights) -> None:
        self.model.load_state_dict(weights, strict=self.frozen_backbone is None)

    def state_dict(self) -> dict[str, Weights]:
        """Return the trained weights under "model", and each kind of optimizer state by parameter name."""
        sections = {"model": self.copy_trained_weights()}
        for name, parameter in self.model.named_parameters():
            for key, value in self.optimizer.state.get(parameter, {}).items():
                if value is not None:
                    sections.setdefault(key, {})[name] = value.cpu().contiguous()
        return sections

    def load_state_dict(self, sections: dict[str, Weights]) -> None:
        self.load_trained_weights(sections["model"])
        parameters = dict(self.model.named_parameters())
        for key in sections.keys() - {"model"}:
            for name, value in sections[key].items():
                parameter = parameters[name]
                # The fused optimizer needs its state in the parameter's memory format.
                state = value.to(parameter.device) if key == "step" else torch.empty_like(parameter).copy_(value)
                self.optimizer.state[parameter][key] = state

    def _forward_backward(
        self, forward: TrainingForward, batch_size: int, images: Tensor, unmixed_images: Tensor, targets: Tensor
    ) -> Tensor:
        """Process one micro-batch of a batch of `batch_size` images."""
        with autocast(self.device, self.autocast_dtype):
            logits, auxiliary_output = forward(images, unmixed_images, targets[:, 0])
        self.has_custom_loss = auxiliary_output is not None and auxiliary_output.ndim == 0
        loss = self.loss(logits, auxiliary_output, targets)
        self.scaler.scale(loss / batch_size).backward()
        return loss.detach()

    def _should_capture_cuda_graph(self) -> bool:
        """Require memory for two batches: the graph's pool stays allocated while the last batch runs eagerly."""
        batch_size = self.recipe.batch_size
        if self.device.type != "cuda" or self.micro_batch_size != batch_size:
            return False
        with self._enter_dry_run() as run_forward:
            is_static = self.model.supports_cuda_graph or has_static_graph(self.model, run_forward)
        return is_static and self._estimate_micro_batch_size(2 * batch_size) == 2 * batch_size

    def _estimate_micro_batch_size(self, batch_size: int) -> int:
        return select_micro_batch_size(self.model, self._activation_bytes_per_image, batch_size, self.device)

    @cached_property
    def _activation_bytes_per_image(self) -> float:
        with self._enter_dry_run() as run_forward:
            return measure_activation_bytes(self.model, run_forward) / 2

    @contextmanager
    def _enter_dry_run(self) -> Iterator[Callable[[], object]]:
        """Yield a training forward pass on two dummy images, and restore BatchNorm's statistics afterwards."""
        original_buffers = [buffer.clone() for buffer in self.model.buffers()]
        images = create_dummy_batch(2, self.recipe.image_size, self.device)
        targets = self.loss.build_targets(torch.arange(2, device=self.device), None)[:, 0]
        with self.enter_train_mode(), autocast(self.device, self.autocast_dtype):
            yield partial(self.model.forward_training, images, images, targets)
        with torch.no_grad():
            for buffer, original in zip(self.model.buffers(), original_buffers, strict=True):
                buffer.copy_(original)


def _select_supported_image_sizes(model: Classifier, recipe: Recipe, device: torch.device) -> list[int]:
    """Return each epoch's image size, raised to the next one that `model` accepts."""
    scheduled_sizes = compute_image_sizes(recipe)
    supported = {
        size for size in set(scheduled_sizes) - {recipe.image_size} if supports_image_size(model, size, device)
    }
    return [min(size for size in supported | {recipe.image_size} if size >= scheduled) for scheduled in scheduled_sizes]
