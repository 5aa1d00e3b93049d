import { Field } from "../ui/Field";
import type { EditorProps, Kind } from ".";
import { sortedEntries } from "./order";

const STATUSES = { todo: "To do", doing: "Doing", done: "Done" };

type Task = { title: string; status?: keyof typeof STATUSES };
type Plan = { goal?: string; tasks?: Record<string, Task> };

export const plan: Kind<Plan> = {
  label: "Plan",
  blank: { goal: "", tasks: {} },
  title: ({ goal = "" }) => goal,
  asText({ goal = "", tasks = {} }) {
    const lines = sortedEntries(tasks).map(([, { title, status = "todo" }]) => `[${STATUSES[status]}] ${title}\n`);
    return `Goal: ${goal}\n\n${lines.join("")}`;
  },
  Editor: PlanEditor,
};

/** Tasks are kept by id and not in a list, so that edits to different ones never conflict. */
function PlanEditor({ data: { goal = "", tasks = {} }, edit, readOnly }: EditorProps<Plan>) {
  const put = (id: string, task: Task) =>
    edit((draft) => Object.assign(draft, { tasks: { ...draft.tasks, [id]: task } }));
  const add = (form: FormData) => {
    const id = `task-${Date.now()}-${Math.random().toString(36).slice(2, 6)}`;
    put(id, { title: String(form.get("title")), status: "todo" });
  };

  return (
    <fieldset className="plan" disabled={readOnly}>
      <Field label="Goal" value={goal} onChange={(goal) => edit((draft) => Object.assign(draft, { goal }))} />
      <ul>
        {sortedEntries(tasks).map(([id, task]) => (
          <li key={id} className="row" data-status={task.status}>
            <select
              aria-label={`Status of ${task.title}`}
              value={task.status ?? "todo"}
              onChange={(event) => put(id, { ...task, status: event.target.value as Task["status"] })}
            >
              {Object.entries(STATUSES).map(([status, label]) => (
                <option key={status} value={status}>
                  {label}
                </option>
              ))}
            </select>
            <Field label="Task" className="grow" value={task.title} onChange={(title) => put(id, { ...task, title })} />
            <button
              type="button"
              className="quiet"
              aria-label={`Remove ${task.title}`}
              onClick={() => edit((draft) => delete draft.tasks?.[id])}
            >
              ×
            </button>
          </li>
        ))}
      </ul>
      <form className="row" action={add}>
        <input className="grow" name="title" aria-label="New task" placeholder="New task" autoComplete="off" required />
        <button type="submit">Add</button>
      </form>
    </fieldset>
  );
}
