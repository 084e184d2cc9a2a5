"""The memory wrapper for stable-baselines3, which has vector environments of its own."""

from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper

from mmmem.embodied.wrappers import EnvStep, MemoryBank

_FINAL = "terminal_observation"


class VecMemoryObservation(VecEnvWrapper):
    """Adds a memory to each environment of `venv`. The `options` are those of `MemoryBank`."""

    def __init__(self, venv: VecEnv, **options: Any) -> None:
        self.bank = MemoryBank(venv.observation_space, venv.num_envs, **options)
        super().__init__(venv, self.bank.space)

    def reset(self) -> Any:
        return _batched(self.bank.write(self._env_steps(self.venv.reset(), [True] * self.num_envs)))

    def step_wait(self) -> Any:
        batch, rewards, ended, infos = self.venv.step_wait()
        finals = [EnvStep(env, infos[env][_FINAL]) for env in np.flatnonzero(ended).tolist()]
        written = self.bank.write([*finals, *self._env_steps(batch, ended)])
        for final, observation in zip(finals, written, strict=False):
            infos[final.env][_FINAL] = observation
        return _batched(written[len(finals) :]), rewards, ended, infos

    def _env_steps(self, batch: Any, starting: Any) -> list[EnvStep]:
        if isinstance(batch, dict):
            batch = [{name: batch[name][env] for name in batch} for env in range(self.num_envs)]
        infos = self.unwrapped.reset_infos
        return [
            EnvStep(env, seen, bool(starting[env]), infos[env].get("scene"))
            for env, seen in enumerate(batch)
        ]


def _batched(observations: list[dict[str, Any]]) -> dict[str, Any]:
    return {name: np.stack([each[name] for each in observations]) for name in observations[0]}
