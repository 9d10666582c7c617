"""The settings of reinforcement learning."""

from typing import Annotated, Literal

from pydantic import Field

from skerry.evolve.config.fields import (
    Amount,
    Count,
    Part,
    Positive,
    Range,
    Section,
    Share,
    StoredByName,
    Weight,
    one_of,
)


class RLSettings(Section):
    """How a local model is trained."""

    enabled: bool | None = None
    """Train the model's LoRA. Default: on for a local model, and for one on Tinker."""
    learner: Literal["grpo", "dpo", "entropic", "sao"] = "grpo"
    """The training objective."""
    baseline: Literal["group", "running"] = "group"
    """For `grpo` and `sao`: what a reward is compared with. `running` is a mean of the latest, and needs no group."""
    baseline_rewards: Positive = 128
    """For `running`: the number of rewards in the mean."""
    share_rollouts: bool = False
    """Size each group by how often its parent's children are gains. The mean stays `sampling.group_size`."""
    reward: Annotated[Part, one_of(("progress", "ladder"), functions=True), StoredByName] = "progress"
    """`progress` pays for real gains, by their size. `ladder` is ThetaEvolve's. Or `module:function`."""
    score_range: Range | None = None
    """For `ladder`: the scores between which the reward rises. Default: it rises with the score's rank."""
    shaping_power: Amount = 1
    """For `ladder`: the exponent of the shaped reward."""
    shaping_scale: Amount = 3
    """For `ladder`: the reward at the better end."""
    learning_rate: Amount = 4e-5
    """Adam's step size."""
    momentum: Annotated[float, Field(ge=0, lt=1)] = 0.9
    """Adam's first beta."""
    average: Literal["tokens", "replies"] = "tokens"
    """What weighs equally in a group's policy gradient. With `replies`, a long bad reply is penalised less."""
    policy_gradient: Weight = 1
    """Weight of training on the rewards of the model's own replies. With 0, it learns by imitation alone."""
    imitation: Weight | None = None
    """Weight of training on gains. Default: 1 for those of others, and 0 for the model's own."""
    groups_per_update: Positive | None = None
    """Finished groups that start an update. Default: 1, on a GPU up to 8 in a long run, and 16 for `dpo`."""
    max_staleness: Count = 2
    """Replies from a policy more than this many versions old are not trained on."""
    lora_rank: Positive = 16
    """Rank of the LoRA, which covers every linear layer but the output."""
    clip_low: Share = 0.2
    """The probability ratio is clipped below at 1 minus this."""
    clip_high: Weight = 0.28
    """The probability ratio is clipped above at 1 plus this."""
    mask_low: Annotated[float, Field(gt=0, le=1)] = 0.8
    """For `sao`: a token counts only while the trainer's probability over the sampler's is above 1 minus this."""
    mask_high: Amount = 3
    """For `sao`: a token counts only while that ratio is below 1 plus this."""
    importance_cap: Amount = 2
    """Largest weight for the mismatch between sampler and trainer."""
    epochs: Positive = 1
    """Optimiser steps on the groups of one update."""
    kl: Weight = 0.1
    """Weight of the KL penalty against the model with its adapter off. It undoes a habit that has stopped paying."""
    entropy: Weight = 0
    """Weight of the entropy bonus."""
    gain_power: Weight = 0.5
    """For `progress`: a real gain earns its relative size to this power. With 0, all earn the same."""
    repeat_penalty: Weight = 0.3
    """For `progress`: how much less than a failure a copy, a negligible change or a cut-off reply earns."""
    novelty: Weight = 0
    """For `progress`: the most that new behaviour earns by ranking high, even if it is no gain."""
    mask_truncated: bool = False
    """Leave replies that reached the token limit out of training, instead of charging for them."""
    sharing: Share = 0
    """For `progress`: how far the replies of a group that behave alike divide their reward. With 1, they split it."""
    dpo_beta: Amount = 0.4
    """For `dpo`: the scale of the preference margin."""
    dpo_percentile: Annotated[float, Field(ge=0, le=100)] = 30
    """For `dpo`: a pair counts only if its winner reaches this percentile of recent scores."""
    processes: Positive | None = None
    """With vLLM: training processes. Default: one for each GPU that the server leaves free, or else 1."""
    micro_batch_tokens: Positive = 2048
    """Reply tokens in one forward pass. Halved whenever memory runs out."""
    gpu_memory: Amount | None = None
    """GiB of a GPU's memory that a local model is planned to fit, whether it learns or not. Default: all of it."""
    keep_adapters: Positive = 3
    """Newest adapter versions kept on disk, besides the last good one."""
    check_parents: Annotated[Count, Field(le=256)] | None = None
    """Parents on which the adapter meets the base model at the end, or 0. Default: 1 per 128 samples, up to 32."""

    @property
    def imitation_weights(self) -> tuple[float, float]:
        """How much the model's own gains count, and how much those of others do."""
        if self.learner == "dpo":
            return 0, 0
        if self.imitation is not None:
            return self.imitation, self.imitation
        return 0 if self.policy_gradient else 1, 1

    @property
    def uses_running_mean(self) -> bool:
        """The other learners are defined by how they compare the replies of a group."""
        return self.baseline == "running" and self.learner in ("grpo", "sao")
