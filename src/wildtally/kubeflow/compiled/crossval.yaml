# PIPELINE DEFINITION
# Name: wildtally-crossval
# Description: Leave one site out, to see how a model does where it has never been.
# Inputs:
#    cpus: str [Default: '4']
#    gpus: int [Default: 0.0]
#    image: str [Default: 'wildtally:0.1.0']
#    node_selector: dict [Default: {}]
#    output_uri: str [Default: '']
#    overrides: str [Default: '']
#    secret: str [Default: 'wildtally']
#    study_uri: str
#    tolerations: list [Default: []]
components:
  comp-fit-fold:
    executorLabel: exec-fit-fold
    inputDefinitions:
      artifacts:
        dataset:
          artifactType:
            schemaTitle: system.Dataset
            schemaVersion: 0.0.1
      parameters:
        index:
          parameterType: NUMBER_INTEGER
        run_id:
          parameterType: STRING
    outputDefinitions:
      artifacts:
        result:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
  comp-for-loop-1:
    dag:
      outputs:
        artifacts:
          pipelinechannel--fit-fold-result:
            artifactSelectors:
            - outputArtifactKey: result
              producerSubtask: fit-fold
      tasks:
        fit-fold:
          cachingOptions: {}
          componentRef:
            name: comp-fit-fold
          inputs:
            artifacts:
              dataset:
                componentInputArtifact: pipelinechannel--validate-dataset
            parameters:
              accelerator_count:
                runtimeValue:
                  constant: '{{$.inputs.parameters[''pipelinechannel--plan-folds-gpus_each'']}}'
              base_image:
                runtimeValue:
                  constant: '{{$.inputs.parameters[''pipelinechannel--image'']}}'
              cpu_limit:
                runtimeValue:
                  constant: '{{$.inputs.parameters[''pipelinechannel--cpus'']}}'
              index:
                componentInputParameter: pipelinechannel--plan-folds-Output-loop-item
              pipelinechannel--cpus:
                componentInputParameter: pipelinechannel--cpus
              pipelinechannel--image:
                componentInputParameter: pipelinechannel--image
              pipelinechannel--plan-folds-gpus_each:
                componentInputParameter: pipelinechannel--plan-folds-gpus_each
              run_id:
                componentInputParameter: pipelinechannel--validate-Output
          retryPolicy:
            backoffDuration: 0s
            backoffFactor: 2.0
            backoffMaxDuration: 31536000s
            maxRetryCount: 3
          taskInfo:
            name: fit-fold
    inputDefinitions:
      artifacts:
        pipelinechannel--validate-dataset:
          artifactType:
            schemaTitle: system.Dataset
            schemaVersion: 0.0.1
      parameters:
        pipelinechannel--cpus:
          parameterType: STRING
        pipelinechannel--image:
          parameterType: STRING
        pipelinechannel--node_selector:
          parameterType: STRUCT
        pipelinechannel--plan-folds-Output:
          parameterType: LIST
        pipelinechannel--plan-folds-Output-loop-item:
          parameterType: NUMBER_INTEGER
        pipelinechannel--plan-folds-gpus_each:
          parameterType: STRING
        pipelinechannel--secret:
          parameterType: STRING
        pipelinechannel--tolerations:
          parameterType: LIST
        pipelinechannel--validate-Output:
          parameterType: STRING
    outputDefinitions:
      artifacts:
        pipelinechannel--fit-fold-result:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
          isArtifactList: true
  comp-plan-folds:
    executorLabel: exec-plan-folds
    inputDefinitions:
      artifacts:
        dataset:
          artifactType:
            schemaTitle: system.Dataset
            schemaVersion: 0.0.1
      parameters:
        gpus:
          parameterType: NUMBER_INTEGER
        run_id:
          parameterType: STRING
    outputDefinitions:
      parameters:
        Output:
          parameterType: LIST
        gpus_each:
          parameterType: STRING
  comp-summarise-folds:
    executorLabel: exec-summarise-folds
    inputDefinitions:
      artifacts:
        dataset:
          artifactType:
            schemaTitle: system.Dataset
            schemaVersion: 0.0.1
        results:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
          isArtifactList: true
      parameters:
        output_uri:
          parameterType: STRING
        run_id:
          parameterType: STRING
    outputDefinitions:
      artifacts:
        metrics:
          artifactType:
            schemaTitle: system.Metrics
            schemaVersion: 0.0.1
        report:
          artifactType:
            schemaTitle: system.HTML
            schemaVersion: 0.0.1
  comp-validate:
    executorLabel: exec-validate
    inputDefinitions:
      parameters:
        from_champion:
          defaultValue: false
          isOptional: true
          parameterType: BOOLEAN
        output_uri:
          parameterType: STRING
        overrides:
          parameterType: STRING
        pipeline:
          parameterType: STRING
        study_uri:
          parameterType: STRING
    outputDefinitions:
      artifacts:
        dataset:
          artifactType:
            schemaTitle: system.Dataset
            schemaVersion: 0.0.1
        mlflow:
          artifactType:
            schemaTitle: system.Markdown
            schemaVersion: 0.0.1
      parameters:
        Output:
          parameterType: STRING
deploymentSpec:
  executors:
    exec-fit-fold:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - fit_fold
        command:
        - sh
        - -ec
        - 'program_path=$(mktemp -d)


          printf "%s" "$0" > "$program_path/ephemeral_component.py"

          _KFP_RUNTIME=true python3 -m kfp.dsl.executor_main                         --component_module_path                         "$program_path/ephemeral_component.py"                         "$@"

          '
        - "\nimport kfp\nfrom kfp import dsl\nfrom kfp.dsl import *\nfrom typing import\
          \ *\n\ndef fit_fold(\n    run_id: str, dataset: dsl.Input[dsl.Dataset],\
          \ index: int, result: dsl.Output[dsl.Artifact]\n) -> None:\n    \"\"\"Train\
          \ without one site, and judge the model on it.\"\"\"\n    from pathlib import\
          \ Path\n\n    from wildtally.steps.crossval import fit_fold\n\n    fit_fold(run_id,\
          \ Path(dataset.path), int(index), Path(result.path))\n\n"
        image: '{{$.inputs.parameters[''pipelinechannel--image'']}}'
        resources:
          accelerator:
            resourceCount: '{{$.inputs.parameters[''pipelinechannel--plan-folds-gpus_each'']}}'
            resourceType: nvidia.com/gpu
            type: nvidia.com/gpu
          cpuRequest: 1.0
          memoryRequest: 4.294967296
          resourceCpuLimit: '{{$.inputs.parameters[''pipelinechannel--cpus'']}}'
          resourceCpuRequest: '1'
          resourceMemoryRequest: 4Gi
    exec-plan-folds:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - plan_folds
        command:
        - sh
        - -ec
        - 'program_path=$(mktemp -d)


          printf "%s" "$0" > "$program_path/ephemeral_component.py"

          _KFP_RUNTIME=true python3 -m kfp.dsl.executor_main                         --component_module_path                         "$program_path/ephemeral_component.py"                         "$@"

          '
        - "\nimport kfp\nfrom kfp import dsl\nfrom kfp.dsl import *\nfrom typing import\
          \ *\n\ndef plan_folds(\n    run_id: str, dataset: dsl.Input[dsl.Dataset],\
          \ gpus: int, gpus_each: dsl.OutputPath(str)\n) -> list[int]:\n    \"\"\"\
          Number the folds: one for each site, repeat and set of training labels.\"\
          \"\"\n    from pathlib import Path\n\n    from wildtally.steps.crossval\
          \ import plan_folds\n\n    Path(gpus_each).write_text(str(gpus))\n    return\
          \ plan_folds(run_id, Path(dataset.path))\n\n"
        image: '{{$.inputs.parameters[''pipelinechannel--image'']}}'
        resources:
          cpuRequest: 0.5
          memoryRequest: 2.147483648
          resourceCpuLimit: '{{$.inputs.parameters[''pipelinechannel--cpus'']}}'
          resourceCpuRequest: 500m
          resourceMemoryRequest: 2Gi
    exec-summarise-folds:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - summarise_folds
        command:
        - sh
        - -ec
        - 'program_path=$(mktemp -d)


          printf "%s" "$0" > "$program_path/ephemeral_component.py"

          _KFP_RUNTIME=true python3 -m kfp.dsl.executor_main                         --component_module_path                         "$program_path/ephemeral_component.py"                         "$@"

          '
        - "\nimport kfp\nfrom kfp import dsl\nfrom kfp.dsl import *\nfrom typing import\
          \ *\n\ndef summarise_folds(\n    run_id: str,\n    dataset: dsl.Input[dsl.Dataset],\n\
          \    results: dsl.Input[list[dsl.Artifact]],\n    output_uri: str,\n   \
          \ report: dsl.Output[dsl.HTML],\n    metrics: dsl.Output[dsl.Metrics],\n\
          ) -> None:\n    \"\"\"Bring the folds together in one report.\"\"\"\n  \
          \  from pathlib import Path\n\n    from wildtally.steps.crossval import\
          \ summarise_folds\n\n    paths = [Path(result.path) for result in results]\n\
          \    figures = summarise_folds(run_id, Path(dataset.path), paths, output_uri,\
          \ Path(report.path))\n    metrics.metadata.update(figures)\n\n"
        image: '{{$.inputs.parameters[''pipelinechannel--image'']}}'
        resources:
          cpuRequest: 0.5
          memoryRequest: 2.147483648
          resourceCpuLimit: '{{$.inputs.parameters[''pipelinechannel--cpus'']}}'
          resourceCpuRequest: 500m
          resourceMemoryRequest: 2Gi
    exec-validate:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - validate
        command:
        - sh
        - -ec
        - 'program_path=$(mktemp -d)


          printf "%s" "$0" > "$program_path/ephemeral_component.py"

          _KFP_RUNTIME=true python3 -m kfp.dsl.executor_main                         --component_module_path                         "$program_path/ephemeral_component.py"                         "$@"

          '
        - "\nimport kfp\nfrom kfp import dsl\nfrom kfp.dsl import *\nfrom typing import\
          \ *\n\ndef validate(\n    study_uri: str,\n    overrides: str,\n    output_uri:\
          \ str,\n    pipeline: str,\n    dataset: dsl.Output[dsl.Dataset],\n    mlflow:\
          \ dsl.Output[dsl.Markdown],\n    from_champion: bool = False,\n) -> str:\n\
          \    \"\"\"Open the MLflow run, whose id is returned, and check the images\
          \ and labels.\"\"\"\n    from pathlib import Path\n\n    from wildtally.steps.lifecycle\
          \ import link_to_run\n    from wildtally.steps.validate import validate\n\
          \n    given = study_uri, overrides, output_uri, pipeline\n    run_id = validate(*given,\
          \ Path(dataset.path), from_champion=from_champion)\n    return link_to_run(run_id,\
          \ Path(mlflow.path))\n\n"
        image: '{{$.inputs.parameters[''pipelinechannel--image'']}}'
        resources:
          cpuRequest: 0.5
          memoryRequest: 2.147483648
          resourceCpuLimit: '{{$.inputs.parameters[''pipelinechannel--cpus'']}}'
          resourceCpuRequest: 500m
          resourceMemoryRequest: 2Gi
pipelineInfo:
  description: Leave one site out, to see how a model does where it has never been.
  name: wildtally-crossval
root:
  dag:
    tasks:
      for-loop-1:
        componentRef:
          name: comp-for-loop-1
        dependentTasks:
        - plan-folds
        - validate
        inputs:
          artifacts:
            pipelinechannel--validate-dataset:
              taskOutputArtifact:
                outputArtifactKey: dataset
                producerTask: validate
          parameters:
            pipelinechannel--cpus:
              componentInputParameter: cpus
            pipelinechannel--image:
              componentInputParameter: image
            pipelinechannel--node_selector:
              componentInputParameter: node_selector
            pipelinechannel--plan-folds-Output:
              taskOutputParameter:
                outputParameterKey: Output
                producerTask: plan-folds
            pipelinechannel--plan-folds-gpus_each:
              taskOutputParameter:
                outputParameterKey: gpus_each
                producerTask: plan-folds
            pipelinechannel--secret:
              componentInputParameter: secret
            pipelinechannel--tolerations:
              componentInputParameter: tolerations
            pipelinechannel--validate-Output:
              taskOutputParameter:
                outputParameterKey: Output
                producerTask: validate
        parameterIterator:
          itemInput: pipelinechannel--plan-folds-Output-loop-item
          items:
            inputParameter: pipelinechannel--plan-folds-Output
        taskInfo:
          name: for-loop-1
      plan-folds:
        cachingOptions: {}
        componentRef:
          name: comp-plan-folds
        dependentTasks:
        - validate
        inputs:
          artifacts:
            dataset:
              taskOutputArtifact:
                outputArtifactKey: dataset
                producerTask: validate
          parameters:
            base_image:
              runtimeValue:
                constant: '{{$.inputs.parameters[''pipelinechannel--image'']}}'
            cpu_limit:
              runtimeValue:
                constant: '{{$.inputs.parameters[''pipelinechannel--cpus'']}}'
            gpus:
              componentInputParameter: gpus
            pipelinechannel--cpus:
              componentInputParameter: cpus
            pipelinechannel--image:
              componentInputParameter: image
            run_id:
              taskOutputParameter:
                outputParameterKey: Output
                producerTask: validate
        taskInfo:
          name: plan-folds
      summarise-folds:
        cachingOptions: {}
        componentRef:
          name: comp-summarise-folds
        dependentTasks:
        - for-loop-1
        - validate
        inputs:
          artifacts:
            dataset:
              taskOutputArtifact:
                outputArtifactKey: dataset
                producerTask: validate
            results:
              taskOutputArtifact:
                outputArtifactKey: pipelinechannel--fit-fold-result
                producerTask: for-loop-1
          parameters:
            base_image:
              runtimeValue:
                constant: '{{$.inputs.parameters[''pipelinechannel--image'']}}'
            cpu_limit:
              runtimeValue:
                constant: '{{$.inputs.parameters[''pipelinechannel--cpus'']}}'
            output_uri:
              componentInputParameter: output_uri
            pipelinechannel--cpus:
              componentInputParameter: cpus
            pipelinechannel--image:
              componentInputParameter: image
            run_id:
              taskOutputParameter:
                outputParameterKey: Output
                producerTask: validate
        taskInfo:
          name: summarise-folds
      validate:
        cachingOptions: {}
        componentRef:
          name: comp-validate
        inputs:
          parameters:
            base_image:
              runtimeValue:
                constant: '{{$.inputs.parameters[''pipelinechannel--image'']}}'
            cpu_limit:
              runtimeValue:
                constant: '{{$.inputs.parameters[''pipelinechannel--cpus'']}}'
            output_uri:
              componentInputParameter: output_uri
            overrides:
              componentInputParameter: overrides
            pipeline:
              runtimeValue:
                constant: crossval
            pipelinechannel--cpus:
              componentInputParameter: cpus
            pipelinechannel--image:
              componentInputParameter: image
            study_uri:
              componentInputParameter: study_uri
        taskInfo:
          name: validate
  inputDefinitions:
    parameters:
      cpus:
        defaultValue: '4'
        description: The most that a task or node uses, as a whole number.
        isOptional: true
        parameterType: STRING
      gpus:
        defaultValue: 0.0
        description: For each task or node that trains.
        isOptional: true
        parameterType: NUMBER_INTEGER
      image:
        defaultValue: wildtally:0.1.0
        description: The container image of every task.
        isOptional: true
        parameterType: STRING
      node_selector:
        defaultValue: {}
        description: Of the tasks that train.
        isOptional: true
        parameterType: STRUCT
      output_uri:
        defaultValue: ''
        description: An s3:// folder for the results. Blank is one under runs/ in
          the store.
        isOptional: true
        parameterType: STRING
      overrides:
        defaultValue: ''
        description: Settings to change, such as "crossval.repeats=3".
        isOptional: true
        parameterType: STRING
      secret:
        defaultValue: wildtally
        description: The Secret with the credentials for MLflow, S3 and the search's
          database.
        isOptional: true
        parameterType: STRING
      study_uri:
        description: The study file, such as s3://surveys/seals/study.yaml.
        parameterType: STRING
      tolerations:
        defaultValue: []
        description: Of the tasks that train, as in a pod's spec.
        isOptional: true
        parameterType: LIST
schemaVersion: 2.1.0
sdkVersion: kfp-2.18.2
---
platforms:
  kubernetes:
    deploymentSpec:
      executors:
        exec-fit-fold:
          configMapAsEnv:
          - configMapName: wildtally
            configMapNameParameter:
              runtimeValue:
                constant: wildtally
            keyToEnv:
            - configMapKey: MLFLOW_TRACKING_URI
              envVar: MLFLOW_TRACKING_URI
            - configMapKey: WILDTALLY_STORE
              envVar: WILDTALLY_STORE
            - configMapKey: WILDTALLY_MLFLOW_URL
              envVar: WILDTALLY_MLFLOW_URL
            - configMapKey: WILDTALLY_KUBEFLOW_API
              envVar: WILDTALLY_KUBEFLOW_API
            - configMapKey: WILDTALLY_KUBEFLOW_URL
              envVar: WILDTALLY_KUBEFLOW_URL
            - configMapKey: WILDTALLY_PRECISION
              envVar: WILDTALLY_PRECISION
            - configMapKey: AWS_ENDPOINT_URL
              envVar: AWS_ENDPOINT_URL
            - configMapKey: AWS_DEFAULT_REGION
              envVar: AWS_DEFAULT_REGION
            optional: true
          emptyDirMounts:
          - medium: Memory
            mountPath: /dev/shm
            sizeLimit: 8Gi
            volumeName: shm
          fieldPathAsEnv:
          - fieldPath: metadata.name
            name: WILDTALLY_POD
          - fieldPath: metadata.namespace
            name: WILDTALLY_NAMESPACE
          - fieldPath: metadata.labels['pipeline/runid']
            name: WILDTALLY_KUBEFLOW_RUN
          nodeSelector:
            nodeSelectorJson:
              componentInputParameter: pipelinechannel--node_selector
          podMetadata:
            labels:
              wildtally/client: 'true'
          secretAsEnv:
          - keyToEnv:
            - envVar: MLFLOW_TRACKING_USERNAME
              secretKey: MLFLOW_TRACKING_USERNAME
            - envVar: MLFLOW_TRACKING_PASSWORD
              secretKey: MLFLOW_TRACKING_PASSWORD
            - envVar: AWS_ACCESS_KEY_ID
              secretKey: AWS_ACCESS_KEY_ID
            - envVar: AWS_SECRET_ACCESS_KEY
              secretKey: AWS_SECRET_ACCESS_KEY
            - envVar: WILDTALLY_SEARCH_DATABASE
              secretKey: WILDTALLY_SEARCH_DATABASE
            optional: true
            secretNameParameter:
              componentInputParameter: pipelinechannel--secret
          securityContext:
            runAsNonRoot: true
          tolerations:
          - tolerationJson:
              componentInputParameter: pipelinechannel--tolerations
        exec-plan-folds:
          configMapAsEnv:
          - configMapName: wildtally
            configMapNameParameter:
              runtimeValue:
                constant: wildtally
            keyToEnv:
            - configMapKey: MLFLOW_TRACKING_URI
              envVar: MLFLOW_TRACKING_URI
            - configMapKey: WILDTALLY_STORE
              envVar: WILDTALLY_STORE
            - configMapKey: WILDTALLY_MLFLOW_URL
              envVar: WILDTALLY_MLFLOW_URL
            - configMapKey: WILDTALLY_KUBEFLOW_API
              envVar: WILDTALLY_KUBEFLOW_API
            - configMapKey: WILDTALLY_KUBEFLOW_URL
              envVar: WILDTALLY_KUBEFLOW_URL
            - configMapKey: WILDTALLY_PRECISION
              envVar: WILDTALLY_PRECISION
            - configMapKey: AWS_ENDPOINT_URL
              envVar: AWS_ENDPOINT_URL
            - configMapKey: AWS_DEFAULT_REGION
              envVar: AWS_DEFAULT_REGION
            optional: true
          fieldPathAsEnv:
          - fieldPath: metadata.name
            name: WILDTALLY_POD
          - fieldPath: metadata.namespace
            name: WILDTALLY_NAMESPACE
          - fieldPath: metadata.labels['pipeline/runid']
            name: WILDTALLY_KUBEFLOW_RUN
          podMetadata:
            labels:
              wildtally/client: 'true'
          secretAsEnv:
          - keyToEnv:
            - envVar: MLFLOW_TRACKING_USERNAME
              secretKey: MLFLOW_TRACKING_USERNAME
            - envVar: MLFLOW_TRACKING_PASSWORD
              secretKey: MLFLOW_TRACKING_PASSWORD
            - envVar: AWS_ACCESS_KEY_ID
              secretKey: AWS_ACCESS_KEY_ID
            - envVar: AWS_SECRET_ACCESS_KEY
              secretKey: AWS_SECRET_ACCESS_KEY
            - envVar: WILDTALLY_SEARCH_DATABASE
              secretKey: WILDTALLY_SEARCH_DATABASE
            optional: true
            secretNameParameter:
              componentInputParameter: secret
          securityContext:
            runAsNonRoot: true
        exec-summarise-folds:
          configMapAsEnv:
          - configMapName: wildtally
            configMapNameParameter:
              runtimeValue:
                constant: wildtally
            keyToEnv:
            - configMapKey: MLFLOW_TRACKING_URI
              envVar: MLFLOW_TRACKING_URI
            - configMapKey: WILDTALLY_STORE
              envVar: WILDTALLY_STORE
            - configMapKey: WILDTALLY_MLFLOW_URL
              envVar: WILDTALLY_MLFLOW_URL
            - configMapKey: WILDTALLY_KUBEFLOW_API
              envVar: WILDTALLY_KUBEFLOW_API
            - configMapKey: WILDTALLY_KUBEFLOW_URL
              envVar: WILDTALLY_KUBEFLOW_URL
            - configMapKey: WILDTALLY_PRECISION
              envVar: WILDTALLY_PRECISION
            - configMapKey: AWS_ENDPOINT_URL
              envVar: AWS_ENDPOINT_URL
            - configMapKey: AWS_DEFAULT_REGION
              envVar: AWS_DEFAULT_REGION
            optional: true
          fieldPathAsEnv:
          - fieldPath: metadata.name
            name: WILDTALLY_POD
          - fieldPath: metadata.namespace
            name: WILDTALLY_NAMESPACE
          - fieldPath: metadata.labels['pipeline/runid']
            name: WILDTALLY_KUBEFLOW_RUN
          podMetadata:
            labels:
              wildtally/client: 'true'
          secretAsEnv:
          - keyToEnv:
            - envVar: MLFLOW_TRACKING_USERNAME
              secretKey: MLFLOW_TRACKING_USERNAME
            - envVar: MLFLOW_TRACKING_PASSWORD
              secretKey: MLFLOW_TRACKING_PASSWORD
            - envVar: AWS_ACCESS_KEY_ID
              secretKey: AWS_ACCESS_KEY_ID
            - envVar: AWS_SECRET_ACCESS_KEY
              secretKey: AWS_SECRET_ACCESS_KEY
            - envVar: WILDTALLY_SEARCH_DATABASE
              secretKey: WILDTALLY_SEARCH_DATABASE
            optional: true
            secretNameParameter:
              componentInputParameter: secret
          securityContext:
            runAsNonRoot: true
        exec-validate:
          configMapAsEnv:
          - configMapName: wildtally
            configMapNameParameter:
              runtimeValue:
                constant: wildtally
            keyToEnv:
            - configMapKey: MLFLOW_TRACKING_URI
              envVar: MLFLOW_TRACKING_URI
            - configMapKey: WILDTALLY_STORE
              envVar: WILDTALLY_STORE
            - configMapKey: WILDTALLY_MLFLOW_URL
              envVar: WILDTALLY_MLFLOW_URL
            - configMapKey: WILDTALLY_KUBEFLOW_API
              envVar: WILDTALLY_KUBEFLOW_API
            - configMapKey: WILDTALLY_KUBEFLOW_URL
              envVar: WILDTALLY_KUBEFLOW_URL
            - configMapKey: WILDTALLY_PRECISION
              envVar: WILDTALLY_PRECISION
            - configMapKey: AWS_ENDPOINT_URL
              envVar: AWS_ENDPOINT_URL
            - configMapKey: AWS_DEFAULT_REGION
              envVar: AWS_DEFAULT_REGION
            optional: true
          fieldPathAsEnv:
          - fieldPath: metadata.name
            name: WILDTALLY_POD
          - fieldPath: metadata.namespace
            name: WILDTALLY_NAMESPACE
          - fieldPath: metadata.labels['pipeline/runid']
            name: WILDTALLY_KUBEFLOW_RUN
          podMetadata:
            labels:
              wildtally/client: 'true'
          secretAsEnv:
          - keyToEnv:
            - envVar: MLFLOW_TRACKING_USERNAME
              secretKey: MLFLOW_TRACKING_USERNAME
            - envVar: MLFLOW_TRACKING_PASSWORD
              secretKey: MLFLOW_TRACKING_PASSWORD
            - envVar: AWS_ACCESS_KEY_ID
              secretKey: AWS_ACCESS_KEY_ID
            - envVar: AWS_SECRET_ACCESS_KEY
              secretKey: AWS_SECRET_ACCESS_KEY
            - envVar: WILDTALLY_SEARCH_DATABASE
              secretKey: WILDTALLY_SEARCH_DATABASE
            optional: true
            secretNameParameter:
              componentInputParameter: secret
          securityContext:
            runAsNonRoot: true
