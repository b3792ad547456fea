//! A tour as `lessons/tours` has it, and how it is followed through a recording. `docs/lessons.md` has the format.

use std::collections::BTreeMap;

use anyhow::Context;
use memlens_report::demo::{Scene, Stop, Tour};
use serde::Deserialize;

use super::facts::Facts;
use super::workshop::Workshop;
use crate::recorded::Recorded;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Script {
    title: String,
    /// One line for the list of lessons.
    pub about: String,
    /// Arguments for `memlens run` and `memlens view`.
    #[serde(default)]
    pub build: Vec<String>,
    #[serde(default)]
    pub view: Vec<String>,
    /// A line for the program to read.
    pub input: Option<String>,
    #[serde(default)]
    params: BTreeMap<String, String>,
    stop: Vec<StopScript>,
}

#[derive(Deserialize)]
struct StopScript {
    title: String,
    #[serde(flatten)]
    scene: SceneScript,
    question: Option<String>,
    answer: Option<SceneScript>,
}

#[derive(Deserialize)]
struct SceneScript {
    #[serde(default)]
    at: String,
    text: String,
    mark: Option<String>,
    command: Option<String>,
    input: Option<String>,
}

/// Finds a script's moments in a recording, and fills in its numbers.
pub fn follow(script: &Script, recorded: &Recorded, workshop: &Workshop) -> anyhow::Result<Tour> {
    let facts = Facts(recorded);
    let scene = |script: &SceneScript, before: u64| {
        let step = facts.moment(&script.at, before)?;
        let run = |line: &String| {
            let words = shlex::split(line).context("a quote is open")?;
            workshop.run(&words.iter().map(String::as_str).collect::<Vec<_>>(), script.input.as_deref())
        };
        anyhow::Ok(Scene {
            step,
            from: None,
            text: facts.fill(&script.text, step)?,
            mark: script.mark.as_ref().map(|query| facts.bytes_of(query, step)).transpose()?,
            command: script.command.as_ref().map(run).transpose()?,
        })
    };
    let mut latest = 0;
    let mut stop = |script: &StopScript| {
        let asked = scene(&script.scene, latest)?;
        let answer = script.answer.as_ref().map(|answer| scene(answer, asked.step)).transpose()?;
        // An answer marks what has changed since its question.
        let answer =
            answer.map(|answer| Scene { from: (asked.step < answer.step).then_some(asked.step), ..answer });
        latest = answer.as_ref().unwrap_or(&asked).step;
        let question =
            script.question.as_ref().map(|question| facts.fill(question, asked.step)).transpose()?;
        anyhow::Ok(Stop { title: script.title.clone(), scene: asked, question, answer })
    };
    let stops = script.stop.iter().map(|each| stop(each).with_context(|| format!("at \"{}\"", each.title)));
    let stops = stops.collect::<anyhow::Result<_>>()?;
    Ok(Tour { title: script.title.clone(), params: script.params.clone(), stops })
}
